# The program that scripts/pytorch/op_db.py, operations.py, networks.py and programs.py call. They need PyTorch, so ctest runs none.
wick_find_sources(sources .)
add_executable(wick-pytorch-runner ${sources})
wick_compile_settings(wick-pytorch-runner)
wick_join_sources(wick-pytorch-runner)
target_compile_options(wick-pytorch-runner PRIVATE -O0)
target_link_libraries(wick-pytorch-runner PRIVATE wick::wick fmt::fmt nlohmann_json::nlohmann_json)
