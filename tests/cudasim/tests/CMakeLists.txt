# The simulator's own tests, and the check that the whole suite launches every kernel.

add_executable(wick-test-cudasim
  bugs_test.cpp bytes_test.cu counters_test.cpp kernel_bugs.cu library_bugs.cpp race_bugs.cu row_bytes_test.cpp
  stream_bugs.cu)
wick_compile_settings(wick-test-cudasim)
wick_simulate_cuda(wick-test-cudasim)
target_link_libraries(wick-test-cudasim PRIVATE wick-test-support)
add_test(NAME cudasim COMMAND wick-test-cudasim)

if(WICK_HAS_NCCL)
  add_executable(wick-cudasim-collectives collectives.cpp)
  wick_compile_settings(wick-cudasim-collectives)
  target_link_libraries(wick-cudasim-collectives PRIVATE wick::wick cudasim MPI::MPI_CXX)

  function(add_collectives_test scenario output)
    add_test(NAME cudasim-nccl-${scenario}
             COMMAND ${MPIEXEC_EXECUTABLE} -n 2 $<TARGET_FILE:wick-cudasim-collectives> ${scenario})
    set(environment WICK_SIM_COUNTERS=/dev/stderr OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
        OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_odls_base_sigkill_timeout=0)
    set_tests_properties(cudasim-nccl-${scenario} PROPERTIES
      PASS_REGULAR_EXPRESSION "${output}" ENVIRONMENT "${environment}" TIMEOUT 120)
  endfunction()
  add_collectives_test(matched "{\"rank\": 1, \"kernel_launches\": 0, \"library_calls\": 34, \"graph_launches\": 2")
  add_collectives_test(absent "passed.*passed")
  set_tests_properties(cudasim-nccl-matched PROPERTIES FAIL_REGULAR_EXPRESSION "MPI_ABORT|cudasim:")
  add_collectives_test(order "mismatched collectives: number 1 is [^\n]*ncclBroadcast")
  add_collectives_test(count "mismatched collectives: [^\n]*sum of 1 float32")
  add_collectives_test(type "mismatched collectives: [^\n]*sum of 2 int32")
  add_collectives_test(unpolled "used before ncclCommGetAsyncError")
  add_collectives_test(early-destroy "ncclCommDestroy would hang")
  add_collectives_test(one-gpu "duplicate GPU")
  add_collectives_test(race "race between streams: [^\n]*ncclAllReduce")
  add_collectives_test(no-race "passed.*passed")
endif()

add_test(NAME fixed-forms COMMAND wick-test-layers [forms])
set_tests_properties(fixed-forms PROPERTIES ENVIRONMENT WICK_SIM_BYTES=/dev/stderr
  PASS_REGULAR_EXPRESSION "CommonActivation.*All tests passed" FAIL_REGULAR_EXPRESSION "General")

function(list_tests result folder)
  get_directory_property(tests DIRECTORY ${folder} TESTS)
  get_directory_property(subfolders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(subfolder IN LISTS subfolders)
    list_tests(more ${subfolder})
    list(APPEND tests ${more})
  endforeach()
  set(${result} ${tests} PARENT_SCOPE)
endfunction()

set(log ${CMAKE_CURRENT_BINARY_DIR}/launched.txt)
list_tests(suite ${PROJECT_SOURCE_DIR})
# The allocator's cache would hide overruns and uses after free.
set(operation_tests ${suite})
list(FILTER operation_tests INCLUDE REGEX "^(kernels|core|layers|optim)")

# Other folders' tests can be changed only from within ctest. This folder comes last, so it knows them all.
set(script ${CMAKE_CURRENT_BINARY_DIR}/log_launches.cmake)
file(CONFIGURE OUTPUT ${script} CONTENT [[
set(suite "@suite@")
set(operation_tests "@operation_tests@")
set_tests_properties(${operation_tests} PROPERTIES ENVIRONMENT_MODIFICATION "WICK_NO_CACHE=set:1;WICK_TEST_DEVICE=set:cuda")
set_tests_properties(${suite} PROPERTIES
  FIXTURES_REQUIRED launch-log ENVIRONMENT_MODIFICATION "WICK_SIM_KERNELS=set:@log@")
]] @ONLY)
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${script})

add_test(NAME launch-log COMMAND ${CMAKE_COMMAND} -E rm -f ${log})
set_tests_properties(launch-log PROPERTIES FIXTURES_SETUP launch-log)
set_tests_properties(cudasim PROPERTIES
  FIXTURES_REQUIRED launch-log FIXTURES_SETUP own-launches ENVIRONMENT WICK_SIM_KERNELS=${log})

set(check ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DLOG=${log})
set(check_script -P ${CMAKE_CURRENT_SOURCE_DIR}/../check_launches.cmake)
add_test(NAME all-launched COMMAND ${check} "-DFOLDERS=${WICK_FOLDERS};apps" -DLIBRARY=$<TARGET_FILE:wick>
                                   -DNM=${CMAKE_NM} ${check_script})
set_tests_properties(all-launched PROPERTIES DEPENDS "${suite}")

add_test(NAME cudasim-launch-check COMMAND ${check} -DFOLDERS=tests/cudasim/tests ${check_script})
set_tests_properties(cudasim-launch-check PROPERTIES FIXTURES_REQUIRED own-launches
  PASS_REGULAR_EXPRESSION "CMake Error.*run\\):[ \n]*tests/cudasim/tests/stream_bugs.cu: run_body[ \n]*$")
