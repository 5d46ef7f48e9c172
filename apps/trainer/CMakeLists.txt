# wick::trainer, the static library behind the apps.

wick_find_sources(sources .)
add_library(wick-trainer STATIC ${sources})
add_library(wick::trainer ALIAS wick-trainer)
wick_library_settings(wick-trainer)
# A program that only predicts links only the first unit, and so needs neither the training loop nor MPI. The second
# runs at a run's start and an epoch's end. Both are mostly templates of CLI11, JSON and regular expressions.
wick_unit(wick-trainer predicting "/hub/" "/(pretrained|predictor|weights|onnx_network|json|model_card|passwords|paths|terminal)[.]cpp$" LEVEL -Og)
# Apart from this source, the next unit is the same with and without MPI, so those builds share it in a compiler cache.
wick_unit(wick-trainer launching "/cli/launch[.]cpp$" LEVEL -Og)
wick_unit(wick-trainer commands "/(cli|datasets|store|support)/" "/app[.]cpp$" LEVEL -Og)
wick_unit(wick-trainer language "/language_model[.]cpp$" LEVEL -Og)
wick_unit(wick-trainer loop ".")
target_link_libraries(wick-trainer PUBLIC wick::wick
  PRIVATE CLI11::CLI11 LibMD::LibMD fmt::fmt nlohmann_json::nlohmann_json)
target_include_directories(wick-trainer SYSTEM PRIVATE ${WICK_PROTOZERO_INCLUDE_DIR} ${CURL_INCLUDE_DIRS})
# The trainer only steers, so optimizing it harder would cost build time and gain nothing.
target_compile_options(wick-trainer PRIVATE $<$<CONFIG:Release>:-O1>)
set_source_files_properties(store/versions.cpp PROPERTIES COMPILE_DEFINITIONS
  "WICK_CUDA_VERSION=\"${CUDAToolkit_VERSION}\";WICK_MPI_VERSION=\"${MPI_CXX_VERSION}\"")
if(NOT PROJECT_IS_TOP_LEVEL)
  set_target_properties(wick-trainer PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
