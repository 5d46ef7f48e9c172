#pragma once

#include <memory>
#include <utility>
#include <vector>

#include <wick/kernels/runtime/device.h>

namespace wick {

class Allocator;
class Stream;

/// All of a thread's state: its GPU, compute stream and allocators, and through state() its library
/// handles, plan caches, generator and modes. Each is made on first use.
class Context {
 public:
  Context();
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  /// The thread's one T, made by its default constructor. States are destroyed in reverse order, ahead of
  /// the stream.
  template <class T>
  T& state() {
    static const size_t slot = new_slot();
    if (slot < by_slot_.size() && by_slot_[slot] != nullptr) return *static_cast<T*>(by_slot_[slot]);
    return *static_cast<T*>(add_state(slot, std::make_shared<T>()));
  }

  /// Binds the thread to a GPU: by default, to CUDA's current one. Throws if CUDA can't be used.
  void use_gpu(int index = -1);
  const GpuInfo& gpu();
  /// The GPU that the thread is bound to, or -1.
  int gpu_index() const { return gpu_index_; }

  /// The compute stream.
  const Stream& stream();
  /// Changes it, without ordering the new one after the old.
  void set_stream(CUstream_st* stream);

  /// Where new buffers come from.
  const std::shared_ptr<Allocator>& allocator(Device device);

  /// Whether later allocations are cached. They are, unless the environment sets WICK_NO_CACHE=1.
  void set_caching(bool caching);
  void empty_cache();

  bool capturing() const { return capturing_; }
  /// During a capture: expires when the graph that is being made is destroyed.
  std::weak_ptr<void> captured_graph() const { return captured_graph_; }

 private:
  friend class GpuGraph;

  static size_t new_slot();
  void* add_state(size_t slot, std::shared_ptr<void> state);

  bool caching_;
  int gpu_index_ = -1;
  GpuInfo gpu_;
  std::unique_ptr<Stream> own_stream_, stream_;
  std::shared_ptr<Allocator> cpu_allocator_, gpu_allocator_;
  bool capturing_ = false;
  std::weak_ptr<void> captured_graph_;
  std::vector<std::pair<size_t, std::shared_ptr<void>>> states_;  ///< With their slots, oldest first.
  std::vector<void*> by_slot_;
};

/// The calling thread's context.
Context& context();

}  // namespace wick
