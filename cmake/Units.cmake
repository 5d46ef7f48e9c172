# Compiles many sources as one unit. Reading the standard headers and instantiating their templates takes most of a
# small source's time, and a unit does both once. The private names in one unit must therefore differ.
#
# Sources that need an optional library stay apart, so that the units are the same in every preset and share a
# compiler cache. CMake also keeps apart any source that has options of its own.

# wick_unit(TARGET NAME PATTERN... [LEVEL FLAG])
# Joins those of a target's sources that are in no unit yet, and whose paths in the repository match one of the
# regular expressions. LEVEL is how far a Release build optimizes the unit.
function(wick_unit target name)
  cmake_parse_arguments(PARSE_ARGV 2 unit "" LEVEL "")
  list(JOIN unit_UNPARSED_ARGUMENTS "|" pattern)
  wick_unjoined_sources(paths ${target})
  list(FILTER paths INCLUDE REGEX "${pattern}")
  if(NOT paths)
    message(FATAL_ERROR "wick: no source is left for the unit ${name}")
  endif()
  wick_add_to_unit(${target} ${name} ${paths})
  if(unit_LEVEL)
    wick_unit_file(file ${target} ${name})
    set_source_files_properties(${file} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:${unit_LEVEL}>)
  endif()
endfunction()

# Adds compiler options to those of a target's C++ sources whose paths in the repository match a regular expression.
# A source that is in a unit passes them to the whole unit, and so stays in it.
function(wick_add_source_options target pattern)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  set(files)
  foreach(file IN LISTS sources)
    cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE path)
    get_source_file_property(unit ${file} UNITY_GROUP)
    if(WICK_UNITY AND unit)
      wick_unit_file(file ${target} ${unit})
    endif()
    if(path MATCHES "${pattern}")
      list(APPEND files ${file})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES files)
  set_property(SOURCE ${files} APPEND PROPERTY COMPILE_OPTIONS ${ARGN})
endfunction()

# The file that CMake writes for a unit.
function(wick_unit_file result target name)
  set(${result} ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.dir/Unity/unity_${name}_cxx.cxx PARENT_SCOPE)
endfunction()

# Makes a unit of each of a target's folders. The sources that match a second argument stay apart.
function(wick_join_sources target)
  wick_unjoined_sources(paths ${target})
  if(ARGC GREATER 1)
    list(FILTER paths EXCLUDE REGEX "${ARGV1}")
  endif()
  foreach(path IN LISTS paths)
    cmake_path(GET path PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} name)
    wick_add_to_unit(${target} ${name} ${path})
  endforeach()
endfunction()

function(wick_add_to_unit target name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE sources)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${name})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${WICK_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

# Lists the paths in the repository of those of a target's sources that may still join a unit.
function(wick_unjoined_sources result target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  list(FILTER sources EXCLUDE REGEX "/(cuda|nccl|mpi|gloo|onednn)[^/]*$")
  set(paths)
  foreach(source IN LISTS sources)
    get_source_file_property(unit ${source} UNITY_GROUP)
    if(NOT unit)
      cmake_path(ABSOLUTE_PATH source NORMALIZE)
      cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
      list(APPEND paths ${source})
    endif()
  endforeach()
  set(${result} ${paths} PARENT_SCOPE)
endfunction()
