#include <wick/config.h>
#include <wick/kernels/runtime/allocator.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/deferred.h>
#include <wick/kernels/runtime/fault.h>
#include <wick/kernels/runtime/stream.h>

namespace wick {
namespace {

constexpr const char* kNotBuilt = "this build of wick has no CUDA support";

int count_gpus(std::string& reason) {
  reason = WICK_HAS_CUDA ? "" : kNotBuilt;
  return WICK_HAS_CUDA ? driver().count_devices(reason) : 0;
}

}  // namespace

#if !WICK_HAS_CUDA
Driver& driver() { fail("CUDA can't be used: {}", kNotBuilt); }
#endif

std::string cuda_unavailable_reason() {
  std::string reason;
  count_gpus(reason);
  return reason;
}

int cuda_device_count() {
  std::string reason;
  return count_gpus(reason);
}

void set_cuda_device(int index) {
  check(index >= 0, "set_cuda_device: there is no GPU {}", index);
  context().use_gpu(index);
}

const GpuInfo& gpu_info() { return context().gpu(); }

CUstream_st* cuda_stream() {
  finish_deferred_work();
  return context().stream();
}

CudaStreamGuard::CudaStreamGuard(CUstream_st* stream) : previous_(cuda_stream()) {
  const Stream next = Stream::borrow(stream);
  next.wait(context().stream());
  context().set_stream(next);
}

CudaStreamGuard::~CudaStreamGuard() {
  finish_deferred_work_quietly();
  try {
    Stream::borrow(previous_).wait(context().stream());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the GPU is lost, as the next call will report.
  }
  context().set_stream(previous_);
}

void synchronize(Device device) {
  finish_deferred_work();
  if (device == Device::cuda) {
    check(!context().capturing(), "a captured step can't wait for the GPU; do that after the step");
    context().stream().synchronize();
  }
  throw_if_faulted(device);
}

void empty_cache() {
  finish_deferred_work_quietly();
  context().empty_cache();
}

size_t memory_allocated(Device device) {
  finish_deferred_work_quietly();
  return context().allocator(device)->usage().allocated;
}

void set_memory_limit(Device device, size_t bytes) {
  finish_deferred_work_quietly();
  context().allocator(device)->set_limit(bytes);
}

MathSettings& math_settings() {
  finish_deferred_work();
  return context().state<MathSettings>();
}

}  // namespace wick
