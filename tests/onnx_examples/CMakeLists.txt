# The program that scripts/onnx/exported.py calls for the examples. That needs ONNX Runtime, so ctest doesn't run it.
if(TARGET wick-trainer)
  wick_test_program(onnx-examples .)
  target_link_libraries(wick-test-onnx-examples PRIVATE wick::trainer)
  set_target_properties(wick-test-onnx-examples PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
