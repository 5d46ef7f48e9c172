# Unless told otherwise, compiles for this host's GPUs, or else for the H100 with PTX for the rest.

if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT (PROJECT_IS_TOP_LEVEL AND DEFINED ENV{CUDAARCHS}))
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  RESULT_VARIABLE failed OUTPUT_VARIABLE capabilities ERROR_QUIET)
  if(failed OR NOT capabilities MATCHES "^[0-9]")
    set(CMAKE_CUDA_ARCHITECTURES 90-real 75-virtual)
  else()
    string(REPLACE "." "" capabilities "${capabilities}")
    string(REGEX MATCHALL "[0-9]+" CMAKE_CUDA_ARCHITECTURES "${capabilities}")
    list(REMOVE_DUPLICATES CMAKE_CUDA_ARCHITECTURES)
  endif()
endif()
message(STATUS "wick: CUDA architectures: ${CMAKE_CUDA_ARCHITECTURES}")
