# What a wheel holds beside the Python files. scripts/build-wheel then has auditwheel add the libraries that these link.

function(wick_put_in_wheel target folder)
  install(TARGETS ${target} DESTINATION ${folder} COMPONENT python EXCLUDE_FROM_ALL)
  add_dependencies(wick-wheel ${target})
endfunction()

add_custom_target(wick-wheel)
wick_put_in_wheel(wick-python wick)
wick_put_in_wheel(wick-tool wick)

# OpenMP's runtime keeps its name, which auditwheel would change, so that a process shares one with PyTorch.
wick_loader_path(openmp "${OpenMP_gomp_LIBRARY}")
if(openmp)
  file(REAL_PATH ${openmp} openmp)
  install(FILES ${openmp} DESTINATION wick/openmp RENAME libgomp.so.1 COMPONENT python EXCLUDE_FROM_ALL)
  set_property(TARGET wick-tool APPEND PROPERTY INSTALL_RPATH $ORIGIN/openmp)
endif()

# auditwheel can't see a library that is loaded at its first use. So for each there is an empty one that links it,
# which wick loads if the host has none of its own.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
get_property(libraries GLOBAL PROPERTY WICK_CARRIED_LIBRARIES)
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME file)
  add_library(wick-${file} MODULE ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  set_target_properties(wick-${file} PROPERTIES PREFIX "" OUTPUT_NAME ${file} SUFFIX "" INSTALL_RPATH_USE_LINK_PATH ON)
  target_link_libraries(wick-${file} PRIVATE -Wl,--push-state,--no-as-needed ${library} -Wl,--pop-state)
  wick_put_in_wheel(wick-${file} wick/lazy)
endforeach()
