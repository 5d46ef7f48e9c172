# The simulator stands in for the CUDA runtime, cuBLAS, cuBLASLt, NCCL, NVRTC's code and cuDNN's execution. See docs/internals/simulator.md.

find_package(Boost REQUIRED COMPONENTS context)

wick_find_sources(sources machine device runtime libraries)
add_library(cudasim STATIC ${sources})
wick_compile_settings(cudasim)
set_target_properties(cudasim PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(cudasim PRIVATE ${WICK_INCLUDE_DIR})
target_link_libraries(cudasim PUBLIC CUDA::toolkit CUDNN::CUDNN PRIVATE Boost::context fmt::fmt Threads::Threads
  ${CMAKE_DL_LIBS})

if(WICK_HAS_NCCL)
  target_include_directories(cudasim SYSTEM PUBLIC ${NCCL_INCLUDE_DIR})
endif()
# Without a driver, cuDNN loads and unloads NVRTC for each plan, which takes most of the time.
if(CUDA_nvrtc_LIBRARY) # The target CUDA::nvrtc would bring the driver with it.
  target_link_libraries(cudasim INTERFACE -Wl,--push-state,--no-as-needed ${CUDA_nvrtc_LIBRARY} -Wl,--pop-state)
endif()
set_source_files_properties(libraries/cudnn.cpp PROPERTIES
  COMPILE_DEFINITIONS CUDASIM_DRIVER_STUB="${CUDA_cuda_driver_LIBRARY}")
foreach(call IN ITEMS Create Destroy SetStream GetLastErrorString BackendCreateDescriptor
        BackendDestroyDescriptor BackendSetAttribute BackendGetAttribute BackendFinalize BackendExecute)
  target_link_options(cudasim INTERFACE LINKER:--wrap=cudnn${call})
endforeach()

function(wick_simulated_kernel_options result)
  # No sanitizer's library is linked. What the compiler calls is in device/access_*.cpp.
  # With every kernel inlined whole and instrumented, -O2 would take nearly twice as long to compile.
  set(options -O1 -fno-strict-aliasing -fsanitize=alignment,bounds,thread -fno-sanitize-recover=alignment,bounds
      -Wno-unknown-pragmas -includewick/tests/cudasim/device/intrinsics.h)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang") # It would leave out a load that a store to the same place follows.
    list(APPEND options -mllvm=-tsan-instrument-read-before-write)
  endif()
  set(${result} ${options} PARENT_SCOPE)
endfunction()

# runtime/modules.cpp compiles NVRTC's sources with these options, and they find the simulator in the program.
wick_simulated_kernel_options(options)
list(TRANSFORM CUDAToolkit_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE toolkit)
list(PREPEND options -std=c++20 -shared -fPIC -nodefaultlibs -I${CMAKE_CURRENT_SOURCE_DIR}/include -I${WICK_INCLUDE_DIR} ${toolkit})
list(APPEND options -O0)
list(JOIN options "\"\n\"" options)
file(CONFIGURE OUTPUT kernel_options.txt CONTENT "\"@options@\"\n" @ONLY)
set_source_files_properties(runtime/modules.cpp PROPERTIES COMPILE_DEFINITIONS
  "CUDASIM_COMPILER=\"${CMAKE_CXX_COMPILER}\";CUDASIM_OPTIONS_FILE=\"${CMAKE_CURRENT_BINARY_DIR}/kernel_options.txt\"")
foreach(symbol IN ITEMS __tsan_* __ubsan_* threadIdx blockIdx blockDim gridDim)
  target_link_options(cudasim INTERFACE LINKER:--export-dynamic-symbol=${symbol})
endforeach()
foreach(call IN ITEMS CreateProgram GetCUBINSize GetCUBIN Version)
  target_link_options(cudasim INTERFACE LINKER:--wrap=nvrtc${call})
endforeach()

# Compiles a target's .cu files as C++ for the simulator. Its other files keep their command lines, and
# so share a compiler cache with the real build.
function(wick_simulate_cuda target)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cu$")
  wick_simulated_kernel_options(options)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder})
    set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES
      LANGUAGE CXX INCLUDE_DIRECTORIES ${here}/include COMPILE_OPTIONS "${options}")
  endforeach()
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:cudasim>)
endfunction()

wick_simulate_cuda(wick)

# This calls back into wick, so it must lie in the same archive.
set(for_sums _ZN4wick7kernels10ColumnGrid8for_sumsERKNS0_12ColumnMatrixEmi)
target_sources(wick PRIVATE scaled_grids.cpp)
set_source_files_properties(scaled_grids.cpp TARGET_DIRECTORY wick PROPERTIES
  COMPILE_DEFINITIONS CUDASIM_FOR_SUMS="${for_sums}" SKIP_UNITY_BUILD_INCLUSION ON)
target_link_options(cudasim INTERFACE LINKER:--wrap=${for_sums})
