#include <vector>

#include <wick/kernels/runtime/arrivals.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/deferred.h>
#include <wick/kernels/runtime/fault.h>
#include <wick/kernels/runtime/gpu_users.h>
#include <wick/kernels/runtime/graph.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/kernels/runtime/stream.h>
#include <wick/kernels/runtime/waiting.h>

namespace wick {

GraphExecutable capture(CUstream_st* stream, const std::function<void()>& work) {
  driver().begin_capture(stream);
  try {
    work();
    finish_deferred_work();
  } catch (...) {
    finish_deferred_work_quietly();
    driver().abandon_capture(stream);
    throw;
  }
  return GraphExecutable(driver().end_capture(stream));
}

GpuGraph::GpuGraph(const std::function<void()>& work) : allocator_(context().allocator(Device::cuda)) {
  finish_deferred_work();
  Context& thread = context();
  check(!thread.capturing(), "a capture can't begin inside another");
  CUstream_st* stream = thread.stream().handle();
  check(reinterpret_cast<uintptr_t>(stream) > 1,  // 1 is cudaStreamLegacy.
        "CUDA can't capture the legacy default stream; capture outside the CudaStreamGuard");
  fault_word(Device::cuda);  // Its pinned memory can't be allocated later.
  arrival_counters();        // They must be zero before the first launch, and outlive this graph.

  const auto end_capture = [&] {
    thread.capturing_ = false;
    pool_ = {allocator_->end_pool(), [owner = allocator_](Allocator::Pool* pool) { owner->dissolve(pool); }};
  };
  allocator_->begin_pool();
  thread.capturing_ = true;
  thread.captured_graph_ = alive_;
  try {
    executable_ = capture(stream, work);
  } catch (...) {
    end_capture();
    throw;
  }
  end_capture();
}

void GpuGraph::launch() const {
  finish_deferred_work();
  // Nothing orders this thread's launches with the borrowers on the thread that captured.
  if (std::this_thread::get_id() != thread_) allocator_->set_lending(pool_.get(), false);
  const Allocator::Ranges loans = allocator_->loans(pool_.get());
  if (!loans.empty()) return launch_around(loans);
  driver().launch(executable_.get(), context().stream().handle());
}

/// Tensors that are still in borrowed memory are copied out for the launch, and back after it. Nothing else
/// may touch them meanwhile, so all other work on the GPU ends first, and none starts until they are back.
void GpuGraph::launch_around(const Allocator::Ranges& loans) const {
  const Stream& stream = context().stream();
  const bool ran = run_as_only_gpu_user([&] {
    std::vector<Buffer> copies;
    {
      const bool lent = allocator_->set_lending(pool_.get(), false);
      const auto restore = [&](Allocator::Pool* pool) { allocator_->set_lending(pool, lent); };
      const std::unique_ptr<Allocator::Pool, decltype(restore)> without_loans(pool_.get(), restore);
      for (const auto& [address, bytes] : loans) copies.emplace_back(bytes, Device::cuda);
    }
    wait_for_all_streams();  // Unlike the next, this has the communicator's deadline.
    driver().synchronize_all();
    for (size_t i = 0; const auto& [address, bytes] : loans)
      copy_bytes_async(copies[i++].data(), address, bytes, stream);
    driver().launch(executable_.get(), stream);
    for (size_t i = 0; const auto& [address, bytes] : loans)
      copy_bytes_async(address, copies[i++].data(), bytes, stream);
    wait_for_stream();
  });
  if (ran) return;
  throw OutOfMemory(
      "out of memory on cuda: tensors that were made since the step's last replay fitted only in the step's "
      "own "
      "memory, and another thread on this GPU might be using them; drop them before the next replay");
}

}  // namespace wick
