# The programs. examples/ is a project of its own, which the tests build against the installed package.

function(wick_app target)
  add_executable(${target} ${ARGN})
  wick_compile_settings(${target})
  target_link_libraries(${target} PRIVATE wick::trainer fmt::fmt)
endfunction()

wick_app(wick-mnist mnist.cpp)
wick_app(wick-cifar10-cnn cifar10_cnn.cpp)
wick_app(wick-cifar100-ddp cifar100_ddp.cpp)
wick_app(wick-cifar10-thinnet cifar10_thinnet.cpp)
wick_app(wick-cifar100-mobilenet cifar100_mobilenet.cpp)
wick_app(wick-cifar10-speedrun cifar10_speedrun.cpp)

wick_find_sources(gpt2_sources gpt2)
wick_app(wick-gpt2 ${gpt2_sources})
wick_join_sources(wick-gpt2)
target_compile_options(wick-gpt2 PRIVATE $<$<CONFIG:Release>:-Og>)

wick_find_sources(tool_sources tool)
wick_app(wick-tool ${tool_sources})
wick_join_sources(wick-tool)
set_target_properties(wick-tool PROPERTIES OUTPUT_NAME wick)

add_subdirectory(bench)
target_link_libraries(wick-tool PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_compile_options(wick-tool PRIVATE $<$<CONFIG:Release>:-O1>)
if(WICK_CUDASIM)
  set(cuda_targets "simulated")
else()
  string(REPLACE ";" " " cuda_targets "for ${CMAKE_CUDA_ARCHITECTURES}")
endif()
set_property(SOURCE tool/doctor/doctor.cpp PROPERTY COMPILE_DEFINITIONS
  "WICK_BUILD_TYPE=\"$<CONFIG>\"" "WICK_CUDA_TARGETS=\"${cuda_targets}\""
  "WICK_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
