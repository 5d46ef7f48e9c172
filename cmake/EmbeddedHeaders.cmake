# Writes <wick/embedded_headers.h>, with the text of the headers that NVRTC compiles at run time. Whatever else
# they include is given as an empty file, and kernels/compiler/prelude.h declares what they use of it.

function(wick_embed_headers)
  set(headers
    kernels/compiler/prelude.h
    kernels/elementwise/compiled_arguments.h
    kernels/elementwise/cuda_compiled.h
    kernels/elementwise/elementwise.h
    kernels/elementwise/formulas.h
    kernels/elementwise/op.h
    kernels/loops/divisor.h
    kernels/loops/strided_indexer.h
    kernels/runtime/cuda_tools.h
    kernels/runtime/dtype.h
    kernels/runtime/element.h
    kernels/runtime/host_device.h
    kernels/runtime/math.h)
  set(texts "")
  set(names "")
  foreach(header IN LISTS headers)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${header})
    file(READ ${PROJECT_SOURCE_DIR}/${header} text)
    string(APPEND texts "R\"embedded(${text})embedded\",\n")
    list(APPEND names wick/${header})
  endforeach()
  string(REGEX MATCHALL "\n#include <[^>]+>" includes "${texts}")
  list(TRANSFORM includes REPLACE "\n#include <(.+)>" "\\1")
  foreach(name IN LISTS includes)
    if(NOT name IN_LIST names)
      list(APPEND names ${name})
      string(APPEND texts "\"\",\n")
    endif()
  endforeach()
  list(JOIN names "\",\n\"" names)
  string(SHA256 hash "${texts}")
  configure_file(cmake/embedded_headers.h.in ${WICK_INCLUDE_DIR}/wick/embedded_headers.h @ONLY)
endfunction()
