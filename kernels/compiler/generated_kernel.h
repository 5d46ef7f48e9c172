#pragma once

#include <atomic>
#include <string>

namespace wick {

class CubinCache;

/// A kernel whose source was written at run time. The process has one for each source and architecture, and
/// keeps it for good, since graphs refer to it. Its code comes from the cache on disk, or else from NVRTC.
///
/// One kernel at a time is compiled, on a thread that lives only for that. fork() and exit() wait for it.
class GeneratedKernel {
 public:
  /// The source defines the kernel with C linkage, under this name.
  static constexpr const char* kName = "generated";

  static GeneratedKernel& of(std::string source, int capability);

  /// The handle for cudaLaunchKernel, or null while there is none. It never waits for the compiler, which it
  /// starts only when the kernel is asked for a second time.
  const void* if_ready();

  /// Waits for the compiler. Gives null if the kernel can't be compiled or loaded, and then failure() says
  /// why.
  const void* wait();
  const std::string& failure() const { return failure_; }

  /// Waits for every kernel that the calling thread has asked for and that has been asked for twice.
  static void wait_for_wanted();

 private:
  GeneratedKernel(const std::string& source, int capability) : source_(source), capability_(capability) {}

  void build(const CubinCache& cache) noexcept;
  const void* load();

  const std::string& source_;
  int capability_;
  std::atomic<bool> was_asked_for_ = false;
  std::atomic<bool> is_built_ = false;    ///< Whether there is a cubin or a failure.
  std::atomic<bool> is_settled_ = false;  ///< Whether the handle and the failure will stay as they are.
  std::string cubin_, failure_;
  const void* handle_ = nullptr;
};

}  // namespace wick
