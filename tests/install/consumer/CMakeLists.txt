cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

find_package(wick 0.1 REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE wick::wick)

# Each installed header compiles alone.
get_target_property(root wick::wick INTERFACE_INCLUDE_DIRECTORIES)
file(GLOB_RECURSE headers RELATIVE ${root} ${root}/*.h)
add_library(headers OBJECT)
target_link_libraries(headers PRIVATE wick::wick $<TARGET_NAME_IF_EXISTS:MPI::MPI_CXX>)
foreach(header IN LISTS headers)
  file(CONFIGURE OUTPUT ${header}.cpp CONTENT "#include <${header}>\n")
  target_sources(headers PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${header}.cpp)
endforeach()

# A whole app builds against the trainer. Like the others, it formats its lines with fmt.
if(TARGET wick::trainer)
  add_executable(app ../../../apps/mnist.cpp)
  target_link_libraries(app PRIVATE wick::trainer fmt::fmt)
endif()
