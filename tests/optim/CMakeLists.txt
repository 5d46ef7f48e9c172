wick_test_program(optim .)
target_compile_definitions(wick-test-optim PRIVATE WICK_CUDASIM=$<BOOL:${WICK_CUDASIM}>)
add_test(NAME optim COMMAND wick-test-optim)
