#include <cstring>
#include <utility>

#include <wick/kernels/runtime/allocator.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/kernels/runtime/parallel.h>
#include <wick/kernels/runtime/second_stream.h>

namespace wick {
namespace {

// Not in the Context, since Buffers are still destroyed after it is.
thread_local std::vector<Buffer>* deferred_frees = nullptr;

}  // namespace

Buffer::Buffer(size_t bytes, Device device) {
  if (bytes == 0 && device == Device::cpu) return;
  const auto& allocator = context().allocator(device);  // It throws if there is no GPU.
  if (bytes == 0) return;
  try {
    memory_ = {allocator->allocate(bytes), Return{allocator}};
  } catch (const OutOfMemory&) {
    if (device == Device::cpu || !second_stream().release_earlier_jobs()) throw;
    memory_ = {allocator->allocate(bytes), Return{allocator}};
  }
}

void Buffer::Return::operator()(void* memory) const {
  if (deferred_frees == nullptr) return owner->free(memory);
  deferred_frees->emplace_back().memory_ = {memory, *this};
}

DeferredFrees::DeferredFrees(std::vector<Buffer>* held) : previous_(std::exchange(deferred_frees, held)) {}
DeferredFrees::~DeferredFrees() { deferred_frees = previous_; }

PinnedBuffer::PinnedBuffer(size_t bytes) {
  context().use_gpu();
  if (bytes == 0) return;
  memory_.reset(driver().allocate_pinned(bytes));
  if (!memory_) throw OutOfMemory(fmt::format("out of pinned memory: {} bytes were needed", bytes));
}

void PinnedBuffer::Release::operator()(void* memory) const { driver().release_pinned(memory); }

void copy_bytes(void* to, Device to_device, const void* from, Device from_device, size_t bytes) {
  if (bytes == 0) return;
  if (to_device == Device::cpu && from_device == Device::cpu) {
    std::memcpy(to, from, bytes);
    return;
  }
  const bool crosses = to_device != from_device;
  check(!crosses || !context().capturing(),
        "a captured step can't copy from {} to {}; do that before or after the step", from_device, to_device);
  copy_bytes_async(to, from, bytes, context().stream());
  if (crosses) synchronize(Device::cuda);
}

void copy_bytes_async(void* to, const void* from, size_t bytes, const Stream& stream) {
  if (bytes > 0) driver().copy(to, from, bytes, stream.handle());
}

void zero_bytes(void* memory, Device device, size_t bytes) {
  if (bytes == 0) return;
  if (device == Device::cpu) {
    const auto count = static_cast<int64_t>(bytes);
    kernels::for_each_share(count, kernels::share_count(count / 16, 1), [=](kernels::Share share) {
      std::memset(static_cast<char*>(memory) + share.begin, 0, share.end - share.begin);
    });
  } else {
    driver().zero(memory, bytes, context().stream().handle());
  }
}

}  // namespace wick
