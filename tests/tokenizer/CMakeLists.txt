# The program that scripts/pytorch/token_ids.py compares with transformers. That needs published files, so ctest
# does not run it.
add_executable(wick-tokenizer-runner EXCLUDE_FROM_ALL main.cpp)
wick_compile_settings(wick-tokenizer-runner)
target_link_libraries(wick-tokenizer-runner PRIVATE wick::wick)
