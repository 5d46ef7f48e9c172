// On a GPU, a Map that is worth it is compiled at run time, and interpreted until then. Both give the same
// bits, apart from which NaN they give, so a result doesn't depend on when the compiler ends.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <wick/kernels/elementwise/compiled_arguments.h>

namespace wick::kernels {

enum class MapCompilation : uint8_t {
  when_worth_it,  ///< The default, unless the environment sets WICK_NO_NVRTC=1.
  never,
  always,  ///< Also for small Maps. It waits for the compiler, and throws if that fails.
};

/// For a scope, changes which of the calling thread's Maps are compiled.
class MapCompilationScope {
 public:
  explicit MapCompilationScope(MapCompilation chosen);
  ~MapCompilationScope();
  MapCompilationScope(const MapCompilationScope&) = delete;
  MapCompilationScope& operator=(const MapCompilationScope&) = delete;

 private:
  MapCompilation previous_;
};

/// Whether a Map's arithmetic is floating, and its offsets fit in 31 bits.
bool can_be_compiled(const Map& op);

/// The kernel for such a Map. The source depends on the steps, the dtypes, and which operands are dense or
/// broadcast, but on no size, number or constant.
struct MapSource {
  explicit MapSource(const Map& op);

  std::string text;
  int elements_per_thread;
};

CompiledMapArguments compiled_arguments(const Map& op);

struct CompiledMap {
  const void* kernel;  ///< For cudaLaunchKernel.
  int elements_per_thread;
};

/// A Map's compiled kernel for the calling thread's GPU, if it has one by now.
std::optional<CompiledMap> find_compiled(const Map& op);

}  // namespace wick::kernels
