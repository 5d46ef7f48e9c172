cmake_minimum_required(VERSION 3.25)
project(wick VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Convolutional networks in C++20 and CUDA, with PyTorch's numbers")

set(WICK_CUDA AUTO CACHE STRING "Use CUDA, cuDNN and cuBLAS: AUTO, ON or OFF")
set(WICK_MPI AUTO CACHE STRING "Use MPI: AUTO, ON or OFF")
set(WICK_ONEDNN AUTO CACHE STRING "Use oneDNN: AUTO, ON or OFF")
option(WICK_CUDASIM "Run the CUDA sources on the simulator in tests/cudasim" OFF)
option(WICK_APPS "Build the trainer and the apps" ${PROJECT_IS_TOP_LEVEL})
option(WICK_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(WICK_WERROR "Treat warnings as errors" OFF)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Settings)
include(Dependencies)
include(Library)

if(WICK_APPS AND EXISTS ${PROJECT_SOURCE_DIR}/apps/CMakeLists.txt)
  add_subdirectory(apps)
endif()
if(WICK_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
