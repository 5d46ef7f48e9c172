# Uses wick as other projects do: from a fresh clone, from its archive, and as a subproject.

option(WICK_TEST_README "Follow README.md and the guide in a fresh clone. Their commands install the packages that they need" OFF)

find_package(Python3 3.11 QUIET COMPONENTS Interpreter)
if(NOT PROJECT_IS_TOP_LEVEL OR NOT WICK_APPS OR NOT Python3_FOUND)
  return()
endif()

set(examples ${CMAKE_CURRENT_BINARY_DIR}/examples)

function(wick_install_test name device)
  add_test(NAME ${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py -v)
  set_property(TEST ${name} PROPERTY ENVIRONMENT
    PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/apps:${PROJECT_SOURCE_DIR}/tests/docs
    WICK_BIN=${examples} WICK_TEST_DEVICE=${device}
    WICK_TEST_MPI=$<BOOL:${WICK_HAS_MPI}> WICK_TEST_CUDA=$<BOOL:${WICK_HAS_CUDA}> WICK_BUILD=${PROJECT_BINARY_DIR}
    WICK_CMAKE=${CMAKE_COMMAND} CMAKE_GENERATOR=${CMAKE_GENERATOR} CXX=${CMAKE_CXX_COMPILER}
    "CXXFLAGS=${CMAKE_CXX_FLAGS}" "LDFLAGS=${CMAKE_EXE_LINKER_FLAGS}")
endfunction()

# Builds examples in this tree. Their own code takes no time to run, so it isn't optimized.
function(wick_build_examples output)
  set(folder ${PROJECT_SOURCE_DIR}/apps/examples)
  foreach(example IN LISTS ARGN)
    file(GLOB sources ${folder}/${example}.cpp ${folder}/${example}/*.cpp ${folder}/${example}/*.cu)
    add_executable(${example} ${sources})
    wick_compile_settings(${example})
    target_compile_options(${example} PRIVATE -O0)
    if(WICK_CUDASIM)
      wick_simulate_cuda(${example})
    endif()
    target_link_libraries(${example} PRIVATE wick::trainer)
    set_target_properties(${example} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${output})
  endforeach()
endfunction()

# scripts/pytorch/examples.py compares these with PyTorch.
set(with_twins diffusion wgan_gp lstm unet)

if(WICK_CUDASIM)
  # The simulator is never installed.
  wick_build_examples(${examples} inference training_loop distributed custom_layer own_task vae dcgan vit ${with_twins})
  wick_install_test(examples cuda)
  wick_install_test(own_task cuda)
  return()
endif()

wick_build_examples(${PROJECT_BINARY_DIR}/examples ${with_twins})
set_target_properties(${with_twins} PROPERTIES EXCLUDE_FROM_ALL ON)
add_custom_target(wick-twinned-examples DEPENDS ${with_twins})

wick_install_test(package cpu)
wick_install_test(examples cpu)
wick_install_test(own_task cpu)
wick_install_test(subproject cpu)
set_tests_properties(package PROPERTIES FIXTURES_SETUP built-examples)
set_tests_properties(examples own_task PROPERTIES FIXTURES_REQUIRED built-examples)

if(WICK_TEST_README)
  # Each CMake that the commands start reads this file. With this build's options, they find its objects in ccache.
  # Without Catch2, as on a host that never ran scripts/test, no test can build what the commands forget.
  set(options "set(CMAKE_DISABLE_FIND_PACKAGE_Catch2 ON)\n")
  foreach(option IN ITEMS WICK_CUDA WICK_MPI WICK_GLOO WICK_ONEDNN WICK_WERROR CMAKE_CUDA_ARCHITECTURES)
    string(APPEND options "set(${option} \"${${option}}\" CACHE STRING \"\")\n")
  endforeach()
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/options.cmake "${options}")
  wick_install_test(readme cpu)
  set_property(TEST readme APPEND PROPERTY ENVIRONMENT
    WICK_BIN=$<TARGET_FILE_DIR:wick-tool> CMAKE_TOOLCHAIN_FILE=${CMAKE_CURRENT_BINARY_DIR}/options.cmake)
endif()
