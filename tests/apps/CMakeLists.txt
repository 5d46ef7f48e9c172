# These tests run the apps as a user would, so they are Python scripts. The simulator's build runs those that
# concern CUDA, and any other build those for the CPU.

find_package(Python3 3.11 QUIET COMPONENTS Interpreter)
if(NOT WICK_APPS OR NOT Python3_FOUND)
  message(STATUS "wick: the apps' tests: not built, since they need the apps and Python")
  return()
endif()

wick_app(wick-tiny tiny.cpp)
wick_app(wick-adversarial adversarial.cpp)
wick_app(wick-fetcher fetcher.cpp)
if(NOT WICK_CUDASIM)
  wick_app(wick-picture-reader picture_reader.cpp)
endif()
add_library(wick-wrong-logarithm MODULE wrong_logarithm.cpp)
set_target_properties(wick-wrong-logarithm PROPERTIES LIBRARY_OUTPUT_DIRECTORY $<TARGET_FILE_DIR:wick-tiny>)

if(WICK_CUDASIM)
  set(device cuda)
  set(suites graph gpus ranks resume)
else()
  set(device cpu)
  set(suites usage recipes as_written runs ranks resume failures hosts download)
endif()
list(APPEND suites launchers train inference doctor task tasks speedrun onnx_run gpt2)
if(NOT WICK_CUDASIM)
  list(APPEND suites report flags own_app hub folders scores kept_work exported)
endif()
foreach(suite IN LISTS suites)
  add_test(NAME apps.${suite} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${suite}_test.py -v)
  set_tests_properties(apps.${suite} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT
    "WICK_BIN=$<TARGET_FILE_DIR:wick-tiny>;WICK_TEST_DEVICE=${device};WICK_TEST_MPI=$<BOOL:${WICK_HAS_MPI}>;WICK_TEST_GLOO=$<BOOL:${WICK_HAS_GLOO}>")
endforeach()
