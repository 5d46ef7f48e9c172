// Decides when a Map is compiled.

#include <cstdlib>
#include <string_view>
#include <utility>

#include <wick/kernels/compiler/generated_kernel.h>
#include <wick/kernels/elementwise/compiled.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/deferred.h>

namespace wick::kernels {
namespace {

MapCompilation& map_compilation() {
  struct Setting {
    Setting() {
      const char* no_nvrtc = std::getenv("WICK_NO_NVRTC");
      if (no_nvrtc != nullptr && std::string_view(no_nvrtc) == "1") chosen = MapCompilation::never;
    }
    MapCompilation chosen = MapCompilation::when_worth_it;
  };
  return context().state<Setting>().chosen;
}

/// With fewer loads, steps and stores than this, a launch takes longer than the interpreter's work.
bool is_worth_compiling(const Map& op) {
  constexpr int64_t least_work = 1 << 21;
  return op.indexer.count * (op.program.inputs + op.program.length + op.program.outputs) >= least_work;
}

}  // namespace

MapCompilationScope::MapCompilationScope(MapCompilation chosen) {
  finish_deferred_work();
  previous_ = std::exchange(map_compilation(), chosen);
}

MapCompilationScope::~MapCompilationScope() {
  finish_deferred_work_quietly();
  map_compilation() = previous_;
}

std::optional<CompiledMap> find_compiled(const Map& op) {
  const bool is_demanded = map_compilation() == MapCompilation::always;
  if (map_compilation() == MapCompilation::never || !(is_demanded || is_worth_compiling(op)) ||
      !can_be_compiled(op))
    return std::nullopt;
  MapSource source(op);
  GeneratedKernel& kernel = GeneratedKernel::of(std::move(source.text), gpu_info().capability);
  // A graph keeps the kernel that it was captured with, so that is worth waiting for.
  const void* handle = is_demanded || context().capturing() ? kernel.wait() : kernel.if_ready();
  if (handle != nullptr) return CompiledMap{handle, source.elements_per_thread};
  if (is_demanded) fail("a formula can't be compiled: {}", kernel.failure());
  return std::nullopt;
}

}  // namespace wick::kernels
