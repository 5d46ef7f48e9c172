#include <atomic>
#include <cstdlib>
#include <string_view>

#include <wick/kernels/runtime/allocator.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/gpu_users.h>
#include <wick/kernels/runtime/stream.h>

namespace wick {
namespace {

struct GpuUser {
  std::shared_ptr<void> counted;
};

}  // namespace

Context::Context() {
  const char* no_cache = std::getenv("WICK_NO_CACHE");
  caching_ = no_cache == nullptr || std::string_view(no_cache) != "1";
}

Context::~Context() {
  while (!states_.empty()) {
    const auto [slot, state] = std::move(states_.back());
    states_.pop_back();
    by_slot_[slot] = nullptr;
  }
}

size_t Context::new_slot() {
  static std::atomic<size_t> count;
  return count++;
}

void* Context::add_state(size_t slot, std::shared_ptr<void> state) {
  if (slot >= by_slot_.size()) by_slot_.resize(slot + 1);
  return by_slot_[slot] = states_.emplace_back(slot, std::move(state)).second.get();
}

void Context::use_gpu(int index) {
  if (gpu_index_ >= 0) {
    check(index < 0 || index == gpu_index_, "this thread already uses GPU {}, and can't change to GPU {}",
          gpu_index_, index);
    return;
  }
  const int count = cuda_device_count();
  if (count == 0) fail("CUDA can't be used: {}", cuda_unavailable_reason());
  if (index < 0) index = driver().current_device();
  check(index < count, "there is no GPU {}: {} visible, counted from 0", index, count);
  driver().set_device(index);
  gpu_ = driver().describe(index);
  own_stream_ = std::make_unique<Stream>();
  stream_ = std::make_unique<Stream>(Stream::borrow(*own_stream_));
  state<GpuUser>().counted = add_gpu_user(index);
  gpu_index_ = index;
}

const GpuInfo& Context::gpu() {
  use_gpu();
  return gpu_;
}

const Stream& Context::stream() {
  use_gpu();
  return *stream_;
}

void Context::set_stream(CUstream_st* stream) { *stream_ = Stream::borrow(stream); }

const std::shared_ptr<Allocator>& Context::allocator(Device device) {
  if (device == Device::cuda) use_gpu();
  auto& allocator = device == Device::cpu ? cpu_allocator_ : gpu_allocator_;
  // The host's pages cost nothing until they are touched. In large segments, freed activations are
  // neighbours, and join into blocks that backward's gradients fit.
  const size_t granule = device == Device::cpu ? size_t{1} << 30 : Allocator::kHugePage;
  if (!allocator) allocator = std::make_shared<Allocator>(device, caching_, granule);
  return allocator;
}

void Context::set_caching(bool caching) {
  // Live buffers keep the allocator that they came from.
  caching_ = caching;
  cpu_allocator_.reset();
  gpu_allocator_.reset();
}

void Context::empty_cache() {
  if (cpu_allocator_) cpu_allocator_->trim();
  if (gpu_allocator_) gpu_allocator_->trim();
}

Context& context() {
  thread_local Context instance;
  return instance;
}

}  // namespace wick
