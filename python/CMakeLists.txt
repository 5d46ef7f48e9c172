# The Python package. `pip install .` builds it. So does -DWICK_PYTHON=ON with a Python_EXECUTABLE that has nanobind,
# after which PYTHONPATH=build/python imports it.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/wick)
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/wick wick/*)
foreach(file IN LISTS files)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/wick/${file} ${package}/${file} SYMBOLIC)
endforeach()

wick_find_sources(sources src)
# The simulator reads the symbols. A wheel is stripped as it is installed.
nanobind_add_module(wick-python NOSTRIP NB_SUPPRESS_WARNINGS NB_DOMAIN wick ${sources})
wick_compile_settings(wick-python)
wick_join_sources(wick-python)
# A search path of its own would hide the interpreter's, in which conda has the libstdc++ that its PyTorch needs.
set_target_properties(wick-python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} SKIP_BUILD_RPATH ON)
target_link_libraries(wick-python PRIVATE wick::trainer fmt::fmt)
# Nothing but the module's entry is exported, so that wick's copy of CUDA's runtime never meets PyTorch's.
target_link_options(wick-python PRIVATE LINKER:--as-needed LINKER:--exclude-libs,ALL)

if(SKBUILD)
  include(Wheel.cmake)
else()
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/wick ${package}/wick SYMBOLIC)
endif()
