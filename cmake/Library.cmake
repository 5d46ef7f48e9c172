# wick::wick, the static library.

include(EmbeddedHeaders)
include(RuntimeLibraries)

set(WICK_FOLDERS kernels core dist optim data layers)

# Links in the build folder let includes read <wick/core/tensor.h>, as they do once installed.
set(WICK_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
set(WICK_SIMULATES_CUDA ${WICK_CUDASIM})
configure_file(cmake/config.h.in ${WICK_INCLUDE_DIR}/wick/config.h)
foreach(name IN LISTS WICK_FOLDERS ITEMS apps python tests wick.h)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${name} ${WICK_INCLUDE_DIR}/wick/${name} SYMBOLIC)
endforeach()

wick_find_sources(WICK_SOURCES ${WICK_FOLDERS})
add_library(wick STATIC ${WICK_SOURCES})
add_library(wick::wick ALIAS wick)
wick_library_settings(wick)

# A source joins the first unit that it matches. A program links a unit whole or not at all, so what only training
# needs is kept from what prediction needs. Code that touches each element or runs in each step is fully optimized.
wick_unit(wick runtime "^kernels/(runtime|loops)/")
wick_unit(wick training_kernels "^kernels/(batch/|optimizer/|matmul/eigen)")
wick_unit(wick products "^kernels/(conv|cudnn|matmul)/")
wick_unit(wick attention "^kernels/attention/")
wick_unit(wick channels "^kernels/(channels|batch_norm|epilogue|activation|dropout|pool)/")
wick_unit(wick other_kernels "^kernels/")
wick_unit(wick language "^layers/(models/gpt2|key_value_cache|sampling)" LEVEL -O1)
wick_unit(wick models "^layers/(models/|summary)" LEVEL -O1)
wick_unit(wick layers "^layers/" LEVEL -O1)
wick_unit(wick training "^optim/" "^dist/(bucket|data_parallel)" "^data/(batch_stream|loader|pipeline|sampler|workers)"
  "^data/images/(framed|trivial_augment)" "^data/formats/(cifar_batch|csv|text_lines)")
wick_unit(wick lazy_sets "^data/(collate|lazy_dataset|sample_transform)")
wick_unit(wick tokens "^data/text/tokens")
wick_unit(wick data_sets "^data/(dataset|folders/|images/folder)"
  "^data/formats/(cifar|idx|mnist|published|search|text_file)" LEVEL -O1)
wick_unit(wick text "^data/text/" LEVEL -O2)
wick_unit(wick onnx_saving "^data/onnx/save/" LEVEL -Og)
wick_unit(wick decoding "^data/(images/|formats/stored_tensor)")
wick_unit(wick onnx_operators "^data/onnx/operators/" LEVEL -O1)
wick_unit(wick onnx_loading "^data/onnx/loading/" LEVEL -O1)
wick_unit(wick files "^data/" "^core/profile_report" LEVEL -O1)
wick_unit(wick graphs "^core/graph/(attributes|checkpoint|digest|free_sizes|graph|passes|replay|trace)" LEVEL -O1)
wick_unit(wick operations "^core/ops/")
wick_unit(wick core "^core/")
wick_unit(wick joining "^dist/(launcher|transport/(address|key_store|neighbours|rendezvous|socket))" LEVEL -O1)
wick_unit(wick collectives "^dist/(exchange|host|transport/)")

set_target_properties(wick PROPERTIES
  WICK_HAS_CUDA ${WICK_HAS_CUDA} WICK_HAS_MPI ${WICK_HAS_MPI} EXPORT_PROPERTIES "WICK_HAS_CUDA;WICK_HAS_MPI")
target_include_directories(wick PUBLIC $<BUILD_INTERFACE:${WICK_INCLUDE_DIR}>)
target_include_directories(wick SYSTEM PRIVATE ${WICK_STB_INCLUDE_DIR} ${WICK_PROTOZERO_INCLUDE_DIR})
if(WICK_HOST_ONLY AND WICK_IS_X86)
  file(STRINGS /proc/cpuinfo flags REGEX "^flags" LIMIT_COUNT 1)
  set(isa baseline)
  if(flags MATCHES " avx512vl")
    set(isa avx512)
  elseif(flags MATCHES " avx2")
    set(isa avx2)
  endif()
  target_compile_definitions(wick PRIVATE WICK_ONLY_ISA=${isa})
endif()
# Neither flag changes a result; without them, loops with a square root or a select aren't vectorized.
target_compile_options(wick PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno -fno-trapping-math>)
if(NOT WICK_IS_X86)
  # On x86 only the kernels' loops fuse a product with a sum. Other processors could do so anywhere, and would then
  # round differently, as in resizing or augmenting a picture.
  wick_add_source_options(wick "^(core|data|layers|optim)/" -ffp-contract=off)
  # GCC would load all of a tile's factors first, which pushes two of its sums out of the registers.
  wick_add_source_options(wick "^kernels/matmul/multiply" $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
endif()
target_link_libraries(wick PRIVATE
  OpenMP::OpenMP_CXX Threads::Threads ZLIB::ZLIB fmt::fmt
  nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

# A library that is loaded at its first use gives the build only its headers and its path.
function(wick_load_lazily name used file)
  set(path "")
  if(used)
    wick_loader_path(path ${file})
    target_include_directories(wick SYSTEM PRIVATE ${ARGN})
    # A wheel carries all but NVIDIA's, for hosts that lack them: see python/Wheel.cmake.
    if(SKBUILD AND NOT name MATCHES "^(CUDNN|CUBLAS|NVRTC|NCCL)")
      set_property(GLOBAL APPEND PROPERTY WICK_CARRIED_LIBRARIES ${path})
      cmake_path(GET path FILENAME path)
      set(path $ORIGIN/lazy/${path})
    endif()
  endif()
  set_property(SOURCE kernels/runtime/lazy_library.cpp APPEND PROPERTY COMPILE_DEFINITIONS "WICK_${name}_PATH=\"${path}\"")
endfunction()

wick_load_lazily(ARCHIVE ON "${LibArchive_LIBRARIES}" ${LibArchive_INCLUDE_DIRS})
if(WICK_HAS_TRAINER)
  get_target_property(curl_file CURL::libcurl LOCATION)
endif()
wick_load_lazily(CURL ${WICK_HAS_TRAINER} "${curl_file}")
wick_load_lazily(JPEG ON "${JPEG_LIBRARY}" ${JPEG_INCLUDE_DIRS})
wick_load_lazily(WEBP ON "${WebPDemux_LIBRARY}" ${WebPDemux_INCLUDE_DIR})
wick_load_lazily(TIFF ON "${TIFF_LIBRARY}" ${TIFF_INCLUDE_DIRS})
wick_load_lazily(CSV ON "${LibCSV_LIBRARY}" ${LibCSV_INCLUDE_DIR})
wick_load_lazily(UNICODE ON "${Utf8proc_LIBRARY}" ${Utf8proc_INCLUDE_DIR})
wick_load_lazily(PCRE2 ON "${PCRE2_LIBRARY}" ${PCRE2_INCLUDE_DIR})
wick_load_lazily(CUDNN ${WICK_HAS_CUDA} "${CUDNN_LIBRARY}" ${CUDNN_INCLUDE_DIR})
wick_load_lazily(CUBLAS ${WICK_HAS_CUDA} "${CUDA_cublas_LIBRARY}")
find_library(WICK_NVRTC_BUILTINS nvrtc-builtins PATHS ${CUDAToolkit_LIBRARY_DIR} NO_DEFAULT_PATH)
wick_load_lazily(NVRTC "${CUDA_nvrtc_LIBRARY}" "${CUDA_nvrtc_LIBRARY}")
wick_load_lazily(NVRTC_BUILTINS "${WICK_NVRTC_BUILTINS}" "${WICK_NVRTC_BUILTINS}")
wick_load_lazily(NCCL ${WICK_HAS_NCCL} "${NCCL_LIBRARY}" ${NCCL_INCLUDE_DIR})

# Only dist::init() and dist::adopt() refer to these two, so the linker leaves them out of other programs.
if(WICK_HAS_MPI)
  target_link_libraries(wick PRIVATE $<LINK_ONLY:MPI::MPI_CXX>)
  # Only MPI's own sources see its headers. Their folder may hold much else, as conda's does, whose iconv.h or
  # zlib.h wouldn't match the libraries that wick links.
  set(mpi_sources ${WICK_SOURCES})
  list(FILTER mpi_sources INCLUDE REGEX "/mpi[^/]*$")
  list(TRANSFORM MPI_CXX_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE mpi_includes)
  set_source_files_properties(${mpi_sources} PROPERTIES
    COMPILE_OPTIONS "${mpi_includes};$<TARGET_PROPERTY:MPI::MPI_CXX,INTERFACE_COMPILE_OPTIONS>"
    COMPILE_DEFINITIONS $<TARGET_PROPERTY:MPI::MPI_CXX,INTERFACE_COMPILE_DEFINITIONS>)
endif()
if(WICK_HAS_GLOO)
  target_link_libraries(wick PRIVATE Gloo::Gloo)
endif()
if(WICK_HAS_CUDA)
  wick_embed_headers()
endif()
if(WICK_CUDASIM)
  add_subdirectory(tests/cudasim)
elseif(WICK_HAS_CUDA)
  # Kernels register with the runtime as a program starts. The static one loads the driver only when it is used.
  target_link_libraries(wick PRIVATE CUDA::cudart_static)
  # A compiled formula must give the interpreter's bits, and the two compilers would fuse different operations.
  set_property(SOURCE kernels/elementwise/cuda.cu APPEND PROPERTY COMPILE_OPTIONS --fmad=false)
endif()
