find_package(Catch2 QUIET)
if(NOT Catch2_FOUND)
  message(STATUS "wick: tests: not built, since Catch2 was not found")
  return()
endif()

wick_find_sources(support_sources support)
add_library(wick-test-support STATIC ${support_sources})
wick_compile_settings(wick-test-support)
target_link_libraries(wick-test-support PUBLIC wick::wick Catch2::Catch2 fmt::fmt nlohmann_json::nlohmann_json
  ZLIB::ZLIB)
# See support/guards.h.
target_link_options(wick-test-support INTERFACE LINKER:--wrap=posix_memalign,--wrap=free,--undefined=__wrap_free)
# Optimizing assertions costs more time than it saves.
target_compile_options(wick-test-support PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-O0>)
# The operation tables spend their time in these.
set_source_files_properties(support/compare.cpp support/reference.cpp support/operations.cpp support/guards.cpp
                            PROPERTIES COMPILE_OPTIONS -O1)

# Builds a folder's sources into the program wick-test-<name>.
function(wick_test_program name folder)
  wick_find_sources(sources ${folder})
  add_executable(wick-test-${name} ${sources})
  wick_compile_settings(wick-test-${name})
  wick_join_sources(wick-test-${name})
  target_link_libraries(wick-test-${name} PRIVATE wick-test-support)
endfunction()

# A folder with a CMakeLists.txt of its own registers its tests there. Any other is one test program.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(REMOVE_ITEM folders CMakeLists.txt support cudasim python) # scripts/test-python runs the last.
foreach(folder IN LISTS folders)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  else()
    wick_test_program(${folder} ${folder})
    add_test(NAME ${folder} COMMAND wick-test-${folder})
  endif()
endforeach()

if(WICK_CUDASIM)
  # Last, since it checks what all the other tests launch.
  add_subdirectory(cudasim/tests)
elseif(CMAKE_CROSSCOMPILING_EMULATOR)
  # The whole networks that the other tests of layers train would take an emulator too long.
  add_test(NAME layers-operations COMMAND wick-test-layers "*agree with their references*")
elseif(WICK_IS_X86)
  # The CPU's kernels are compiled once for each instruction set, and the run above took only the widest.
  foreach(isa IN ITEMS baseline avx2)
    add_test(NAME layers-${isa} COMMAND wick-test-layers)
    set_tests_properties(layers-${isa} PROPERTIES ENVIRONMENT "WICK_MAX_ISA=${isa};CUDA_VISIBLE_DEVICES=-1")
  endforeach()
endif()
