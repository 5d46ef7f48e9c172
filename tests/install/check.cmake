# Installs wick, moves the tree, and uses it as another project would.

function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

set(prefix "${WORK}/moved tree")
file(REMOVE_RECURSE ${WORK})
run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${WORK}/installed)
file(RENAME ${WORK}/installed ${prefix})

file(GLOB_RECURSE package_files ${prefix}/*.cmake)
foreach(path IN LISTS package_files)
  file(READ ${path} text)
  foreach(folder IN ITEMS ${SOURCE} ${BUILD})
    string(FIND "${text}" ${folder}/ place)
    if(place GREATER -1)
      message(FATAL_ERROR "${path} refers to ${folder}")
    endif()
  endforeach()
endforeach()

# Our dependencies' headers are on this host's include path, so compiling wouldn't notice them.
file(GLOB_RECURSE headers ${prefix}/*.h)
list(FILTER headers EXCLUDE REGEX "/dist/mpi\\.h$")
foreach(path IN LISTS headers)
  file(STRINGS ${path} foreign REGEX "^ *# *include")
  list(FILTER foreign EXCLUDE REGEX "<([a-z_]+|wick/.+/.+)>")
  if(foreign)
    message(FATAL_ERROR "${path} is public, but has ${foreign}")
  endif()
endforeach()

run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR}/consumer -B ${WORK}/consumer -G ${GENERATOR}
    -DCMAKE_PREFIX_PATH=${prefix} -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_CXX_FLAGS=${FLAGS})
run(${CMAKE_COMMAND} --build ${WORK}/consumer --parallel 2)
run(${WORK}/consumer/consumer ${WORK}/weights.safetensors)
if(APPS)
  run(${CMAKE_COMMAND} -E env --unset=LD_LIBRARY_PATH ${prefix}/bin/wick-mnist --help)
endif()
file(REMOVE_RECURSE ${WORK})
