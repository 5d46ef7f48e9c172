if(WICK_HAS_CUDA) # For scripts/check-kernels. The simulator's build has it only for clang-tidy to read.
  add_executable(wick-compile-formulas cuda_samples.cpp)
  set_target_properties(wick-compile-formulas PROPERTIES EXCLUDE_FROM_ALL "${WICK_CUDASIM}")
  wick_compile_settings(wick-compile-formulas)
  target_compile_options(wick-compile-formulas PRIVATE -O0)
  target_link_libraries(wick-compile-formulas PRIVATE wick::wick)
endif()

find_package(Python3 3.11 QUIET COMPONENTS Interpreter)
if(Python3_FOUND AND NOT WICK_CUDASIM)
  add_test(NAME machine-code-reader COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/machine_code_test.py)
  add_test(NAME device-branches COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/device_branches_test.py)
endif()
if(Python3_FOUND AND CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64 AND CMAKE_CXX_COMPILER_ID STREQUAL GNU
   AND CMAKE_BUILD_TYPE STREQUAL Release)
  # CMake would run the target Python3::Interpreter in the emulator.
  add_test(NAME neon COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/neon_test.py)
  set_tests_properties(neon PROPERTIES ENVIRONMENT
    "WICK_OBJDUMP=${CMAKE_OBJDUMP};WICK_PROGRAM=$<TARGET_FILE:wick-test-kernels>")
endif()
