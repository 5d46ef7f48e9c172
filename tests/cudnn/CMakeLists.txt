# The real cuDNN plans for GPUs that aren't there, which takes the simulator.
if(WICK_CUDASIM)
  wick_test_program(cudnn .)
  add_test(NAME cudnn COMMAND wick-test-cudnn)
endif()
