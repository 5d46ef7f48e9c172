# `cmake --install`: the libraries, the public headers, the apps, and a CMake package that may be moved.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The API. These headers are installed, with those that they include.
set(headers
  core/autocast.h core/autograd.h core/captured_step.h core/profiler.h core/random.h core/tensor.h
  data/checksum.h data/images/folder.h data/loader.h data/safetensors.h data/weights.h
  dist/data_parallel.h dist/exchange.h
  optim/grad_scaler.h optim/optimizer.h optim/scheduler.h
  layers/functional.h layers/layers.h layers/models/catalog.h layers/models/models.h layers/sequential.h)
if(WICK_HAS_MPI)
  list(APPEND headers dist/mpi.h)
endif()

set(libraries wick)
if(TARGET wick-trainer)
  list(APPEND libraries wick-trainer)
  list(APPEND headers apps/trainer/app.h apps/trainer/download.h)
  set_target_properties(wick-trainer PROPERTIES EXPORT_NAME trainer)

  get_directory_property(apps DIRECTORY apps BUILDSYSTEM_TARGETS)
  list(REMOVE_ITEM apps wick-trainer)
  # CUDA's libraries are seldom on the loader's own path.
  set_target_properties(${apps} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${apps})
endif()

set(installed)
while(headers)
  list(POP_FRONT headers header)
  if(NOT header IN_LIST installed)
    list(APPEND installed ${header})
    cmake_path(GET header PARENT_PATH folder)
    install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/wick/${folder})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
    file(STRINGS ${header} included REGEX "^#include <wick/.*/")
    list(TRANSFORM included REPLACE "^#include <wick/([^>]+)>.*" "\\1")
    list(APPEND headers ${included})
  endif()
endwhile()

# Header-only dependencies have been compiled in, so a user needn't have them.
foreach(library IN LISTS libraries)
  get_target_property(links ${library} INTERFACE_LINK_LIBRARIES)
  list(FILTER links EXCLUDE REGEX "nlohmann_json|CLI11")
  set_target_properties(${library} PROPERTIES INTERFACE_LINK_LIBRARIES "${links}")
endforeach()

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/wick)
install(TARGETS ${libraries} EXPORT wick-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT wick-targets NAMESPACE wick:: DESTINATION ${package})
configure_file(cmake/wick-config.cmake.in package/wick-config.cmake @ONLY)
write_basic_package_version_file(package/wick-config-version.cmake COMPATIBILITY SameMajorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package})
install(FILES cmake/FindCUDNN.cmake cmake/FindLibMD.cmake cmake/FindNCCL.cmake cmake/FindOneDNN.cmake
              cmake/PlainLibrary.cmake DESTINATION ${package}/modules)
install(FILES LICENSE TYPE DOC)
