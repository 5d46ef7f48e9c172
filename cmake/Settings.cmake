# How wick's own targets are compiled. A parent project's settings are left alone.

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  find_program(WICK_CCACHE ccache)
  if(WICK_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    # With relative paths, build folders side by side share their objects.
    set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${WICK_CCACHE})
    set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
  endif()
elseif(NOT CMAKE_CXX_FLAGS MATCHES "-O")
  # A parent that chose neither a build type nor a level would get kernels that are many times slower.
  add_compile_options("$<$<CONFIG:>:-O3;-DNDEBUG>")
endif()
# In a parent without a version, project() has made ours the whole build's.
if(NOT PROJECT_IS_TOP_LEVEL AND "${${CMAKE_PROJECT_NAME}_VERSION}" STREQUAL "")
  foreach(part IN ITEMS "" _MAJOR _MINOR _PATCH _TWEAK)
    unset(CMAKE_PROJECT_VERSION${part} CACHE)
  endforeach()
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

# Only x86-64 has several instruction sets to choose among. Any other processor's kernels are the baseline ones.
string(COMPARE EQUAL "${CMAKE_SYSTEM_PROCESSOR}" x86_64 WICK_IS_X86)

# Gives a target wick's language level and warnings.
function(wick_compile_settings target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CUDA_STANDARD 20)
  if(CMAKE_VERSION VERSION_LESS 3.25.2) # Debian 12's CMake doesn't know nvcc's flag for it.
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
  endif()
  # Options structs are filled with designated initializers that leave most fields at their defaults.
  # A switch that misses one of an enum's values is always an error, so that a new value is handled everywhere.
  # Uncompressed, the GPU's code would be half of a program.
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wno-missing-field-initializers -Werror=switch>
    $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr -Xfatbin=-compress-all -Xcompiler=-Wall -Xptxas=--warn-on-spills>)
  # clang warns of a deprecated call inside libstdc++ 12's stable_sort, and of each `omp simd` loop that it leaves
  # scalar, as it does all of them under a sanitizer.
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wno-deprecated-declarations -Wno-pass-failed>)
  if(NOT WICK_IS_X86) # GCC would note each function whose arguments its releases before 10 passed otherwise.
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wno-psabi>)
  endif()
  if(WICK_WERROR)
    target_compile_options(${target} PRIVATE
      $<$<COMPILE_LANGUAGE:CXX>:-Werror>
      $<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings -Xcompiler=-Werror -Xptxas=--warning-as-error>)
  endif()
endfunction()

# The same for a library of the package, which may end up in a user's shared library.
function(wick_library_settings target)
  wick_compile_settings(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
endfunction()

# Lists the sources under the given folders that this build can compile. A file's name says what it
# needs: cuda*, nccl*, mpi*, gloo* and onednn* are left out where that library is missing.
function(wick_find_sources result)
  set(sources)
  foreach(folder IN LISTS ARGN)
    file(GLOB_RECURSE found CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.cu)
    list(APPEND sources ${found})
  endforeach()
  foreach(library IN ITEMS cuda nccl mpi gloo onednn)
    string(TOUPPER ${library} name)
    if(NOT WICK_HAS_${name})
      list(FILTER sources EXCLUDE REGEX "/${library}[^/]*$")
    endif()
  endforeach()
  set(${result} ${sources} PARENT_SCOPE)
endfunction()
