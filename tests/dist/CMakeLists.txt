wick_test_program(dist .)
target_compile_definitions(wick-test-dist PRIVATE WICK_CUDASIM=$<BOOL:${WICK_CUDASIM}>)
add_test(NAME dist COMMAND wick-test-dist)
if(WICK_HAS_GLOO)
  add_test(NAME dist-gloo COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/by_hand.py 3 $<TARGET_FILE:wick-test-dist> --order decl [job])
  set_tests_properties(dist-gloo PROPERTIES ENVIRONMENT "OMP_NUM_THREADS=1;WICK_TEST_RANKS=3" TIMEOUT 200)
endif()
if(NOT WICK_HAS_MPI)
  return()
endif()
target_link_libraries(wick-test-dist PRIVATE MPI::MPI_CXX)

# Runs a test program's cases with a tag on several ranks, all in one order, and expects mpirun's exit status.
function(wick_mpi_test program name ranks tag status)
  add_test(NAME ${program}-${name}
           COMMAND sh -c "\"$@\"; test $? -eq ${status}" sh
                   ${MPIEXEC_EXECUTABLE} -n ${ranks} $<TARGET_FILE:wick-test-${program}> --order decl ${tag})
  set(environment OMP_NUM_THREADS=1 WICK_TEST_RANKS=${ranks} OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
      OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe)
  set_tests_properties(${program}-${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 200)
endfunction()

wick_mpi_test(dist 2-ranks 2 [job] 0)
wick_mpi_test(dist 3-ranks 3 [job] 0)
wick_mpi_test(dist memory 4 [memory] 0)
wick_mpi_test(dist failures 3 [failure] 0)
wick_mpi_test(dist abort 2 [abort] 7)
