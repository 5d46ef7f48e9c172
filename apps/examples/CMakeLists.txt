# A project like a user's own: cmake -S apps/examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX

cmake_minimum_required(VERSION 3.25)
project(wick-examples LANGUAGES C CXX)

find_package(wick REQUIRED OPTIONAL_COMPONENTS trainer predict)

foreach(example IN ITEMS inference training_loop distributed)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE wick::wick)
endforeach()

if(TARGET wick::trainer)
  foreach(example IN ITEMS own_task vae dcgan vit unet diffusion wgan_gp lstm)
    add_executable(${example} ${example}.cpp)
    target_link_libraries(${example} PRIVATE wick::trainer)
  endforeach()
endif()

if(TARGET wick::predict)
  add_executable(predict predict.c)
  target_link_libraries(predict PRIVATE wick::predict)
endif()

add_executable(custom_layer custom_layer/main.cpp custom_layer/swish.cpp)
target_link_libraries(custom_layer PRIVATE wick::wick)

# Only a program with a kernel of its own needs the CUDA language.
get_target_property(has_cuda wick::wick WICK_HAS_CUDA)
if(has_cuda)
  find_package(CUDAToolkit REQUIRED)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "nvcc")
  enable_language(CUDA)
  target_sources(custom_layer PRIVATE custom_layer/cuda.cu)
  # 75 comes with PTX, which later GPUs compile for themselves.
  set_target_properties(custom_layer PROPERTIES CUDA_ARCHITECTURES 75)
  target_compile_options(custom_layer PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
endif()
