# Compiles the C++ samples of README.md and docs/ as the target wick-samples, so that a stale one fails the
# build at its page's line. samples.py says how to write one. Nothing is linked or run.

find_package(Python3 QUIET COMPONENTS Interpreter)
if(NOT Python3_FOUND OR NOT PROJECT_IS_TOP_LEVEL OR WICK_CUDASIM)
  return()
endif()

file(GLOB_RECURSE pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
list(APPEND pages ${PROJECT_SOURCE_DIR}/README.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages} samples.py)

set(public ${CMAKE_CURRENT_BINARY_DIR}/public)
file(REMOVE_RECURSE ${public})
foreach(header IN LISTS WICK_PUBLIC_HEADERS)
  cmake_path(GET header PARENT_PATH folder)
  file(MAKE_DIRECTORY ${public}/wick/${folder})
  file(CREATE_LINK ${WICK_INCLUDE_DIR}/wick/${header} ${public}/wick/${header} SYMBOLIC)
endforeach()

set(features)
foreach(feature IN ITEMS MPI CUDA)
  if(WICK_HAS_${feature})
    list(APPEND features ${feature})
  endif()
endforeach()
if(TARGET wick-trainer)
  list(APPEND features trainer)
endif()

set(extracted ${CMAKE_CURRENT_BINARY_DIR}/samples)
execute_process(
  COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/samples.py ${extracted} "${features}" ${pages}
  OUTPUT_VARIABLE user_sources COMMAND_ERROR_IS_FATAL ANY)

# The pages for wick's contributors see all its headers. The others see only those that are installed.
set(contributor_sources ${user_sources})
list(FILTER user_sources EXCLUDE REGEX /samples/internals/)
list(FILTER contributor_sources INCLUDE REGEX /samples/internals/)
list(APPEND user_sources promised_calls.cpp)

add_custom_target(wick-samples)
foreach(reader IN ITEMS user contributor)
  set(target wick-${reader}-samples)
  add_library(${target} OBJECT ${${reader}_sources})
  add_dependencies(wick-samples ${target})
  wick_compile_settings(${target})
  target_include_directories(${target} PRIVATE ${extracted}/include)
  # A fragment may show how to get a value, and leave it unused.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0 -Wno-unused -Wno-unused-parameter>)
  target_link_libraries(${target} PRIVATE
    $<$<BOOL:${WICK_HAS_MPI}>:MPI::MPI_CXX> $<$<BOOL:${WICK_HAS_CUDA}>:CUDA::cudart>)
endforeach()
target_include_directories(wick-user-samples PRIVATE ${public})
target_include_directories(wick-contributor-samples PRIVATE ${WICK_INCLUDE_DIR})
target_link_libraries(wick-contributor-samples PRIVATE Catch2::Catch2 fmt::fmt OpenMP::OpenMP_CXX)

add_test(NAME docs COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/samples_test.py -v)
set_tests_properties(docs PROPERTIES ENVIRONMENT "WICK_CXX=${CMAKE_CXX_COMPILER};WICK_PUBLIC_HEADERS=${public}")
