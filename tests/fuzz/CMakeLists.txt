# The `fuzz` preset builds wick-fuzz. Any other build runs the same targets on their seeds, as a test.

if(NOT WICK_FUZZ)
  if(WICK_APPS AND NOT WICK_CUDASIM)
    add_executable(wick-test-fuzz fuzzer.cpp targets.cpp targets_test.cpp)
    wick_compile_settings(wick-test-fuzz)
    target_link_libraries(wick-test-fuzz PRIVATE wick-test-support wick::trainer)
    add_test(NAME fuzz COMMAND wick-test-fuzz)
  endif()
  return()
endif()

# Sanitizers compile slowly, so this is only the parsers and what they link to.
set(root ${PROJECT_SOURCE_DIR})
wick_find_sources(tensors ${root}/kernels/runtime ${root}/kernels/elementwise)
foreach(name IN ITEMS autograd copy shape tensor views)
  list(APPEND tensors ${root}/core/${name}.cpp)
endforeach()
add_library(wick-fuzz-tensors STATIC ${tensors})
wick_compile_settings(wick-fuzz-tensors)
target_include_directories(wick-fuzz-tensors PUBLIC ${WICK_INCLUDE_DIR})
target_compile_options(wick-fuzz-tensors PRIVATE -O0 -ffunction-sections)
target_link_libraries(wick-fuzz-tensors PUBLIC OpenMP::OpenMP_CXX fmt::fmt)

wick_find_sources(formats ${root}/data/formats)
add_executable(wick-fuzz fuzzer.cpp targets.cpp ${formats}
  ${root}/data/checksum.cpp ${root}/data/dataset.cpp ${root}/data/file.cpp ${root}/data/safetensors.cpp
  ${root}/data/weights.cpp ${root}/apps/trainer/checkpoint_file.cpp
  ${root}/data/images/checks.cpp ${root}/data/images/image.cpp ${root}/data/images/image_format.cpp
  ../support/results.cpp ../support/synthetic_data.cpp ../support/temporary_folder.cpp)
wick_compile_settings(wick-fuzz)
target_include_directories(wick-fuzz SYSTEM PRIVATE ${WICK_STB_INCLUDE_DIR})
target_compile_options(wick-fuzz PRIVATE -fsanitize=fuzzer -ffunction-sections)
target_link_options(wick-fuzz PRIVATE -fsanitize=fuzzer -Wl,--gc-sections)
target_link_libraries(wick-fuzz PRIVATE
  wick-fuzz-tensors ZLIB::ZLIB LibArchive::LibArchive nlohmann_json::nlohmann_json)
