# wick::predict, the C interface. It is a shared library with all of wick that it needs inside it.

add_library(wick-predict SHARED arrays.cpp predict.cpp)
add_library(wick::predict ALIAS wick-predict)
wick_compile_settings(wick-predict)
set_target_properties(wick-predict PROPERTIES SOVERSION 0 INTERFACE_COMPILE_FEATURES "")
target_include_directories(wick-predict INTERFACE $<BUILD_INTERFACE:${WICK_INCLUDE_DIR}>)
target_link_libraries(wick-predict PRIVATE wick::trainer fmt::fmt)
wick_join_sources(wick-predict)
target_compile_options(wick-predict PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_options(wick-predict PRIVATE LINKER:--as-needed LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
if(NOT PROJECT_IS_TOP_LEVEL)
  set_target_properties(wick-predict PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
