#pragma once

#include <functional>
#include <memory>
#include <thread>

#include <wick/kernels/runtime/allocator.h>
#include <wick/kernels/runtime/driver.h>

namespace wick {

using GraphExecutable = std::unique_ptr<CUgraphExec_st, DriverDeleter>;

/// Records what `work` queues on a stream, and runs none of it. The caller keeps the memory that it uses.
GraphExecutable capture(CUstream_st* stream, const std::function<void()>& work);

/// Work on the compute stream, recorded once and launched as a whole. It keeps the memory that was
/// allocated while recording, so those addresses stay valid for every launch. Between launches, other work
/// may borrow the part that holds only temporaries.
class GpuGraph {
 public:
  /// Records what `work` queues, and runs none of it.
  explicit GpuGraph(const std::function<void()>& work);

  /// Queues the recorded work on the compute stream. If it throws OutOfMemory, nothing has run.
  void launch() const;

 private:
  void launch_around(const Allocator::Ranges& loans) const;

  std::thread::id thread_ = std::this_thread::get_id();
  std::shared_ptr<void> alive_ = std::make_shared<bool>();
  std::shared_ptr<Allocator> allocator_;
  std::shared_ptr<Allocator::Pool> pool_;
  GraphExecutable executable_;
};

}  // namespace wick
