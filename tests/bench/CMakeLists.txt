find_package(Python3 QUIET COMPONENTS Interpreter)
if(Python3_FOUND AND TARGET wick-bench)
  add_test(NAME bench COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/bench_test.py -v)
  set_tests_properties(bench PROPERTIES ENVIRONMENT
    "WICK_BENCH=$<TARGET_FILE:wick-bench>;WICK_TEST_DEVICE=$<IF:$<BOOL:${WICK_CUDASIM}>,cuda,cpu>;WICK_TEST_MPI=$<BOOL:${WICK_HAS_MPI}>")
endif()
