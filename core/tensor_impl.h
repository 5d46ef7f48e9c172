#pragma once

// What is behind a Tensor, and what the library needs of it beyond the public interface.

#include <atomic>
#include <exception>
#include <memory>

#include <wick/core/tensor.h>
#include <wick/kernels/runtime/memory.h>

namespace wick {

namespace autograd {
struct Node;
}

struct Unfinished;

/// Memory that views share.
struct Storage {
  /// The number that the next storage will get.
  static std::atomic<uint64_t> next_number;

  void* data = nullptr;  ///< Null while the tensor is only planned.
  Device device = Device::cpu;
  Buffer buffer;                ///< Empty if the memory is someone else's.
  std::shared_ptr<void> owner;  ///< Then, what keeps it alive.
  uint64_t version = 0;         ///< Counts the changes in place.
  size_t bytes = 0;
  uint64_t number = next_number.fetch_add(1, std::memory_order_relaxed);
  /// If the elements have moved into an arena, its memory. The old memory may stay, but is no longer used.
  std::shared_ptr<Storage> arena;
  std::weak_ptr<TensorImpl> moved_tensor;  ///< The tensor that left this memory for another device, if any.

  /// How many operations in threads' queues are yet to read this memory, and to write it.
  std::atomic<int> queued_reads = 0, queued_writes = 0;
  /// Whether a program may have its address, and so may use it at any time. No operation on it is deferred.
  std::atomic<bool> exposed = false;
  std::exception_ptr failure;                    ///< Why a deferred operation never wrote it.
  std::shared_ptr<const Unfinished> unfinished;  ///< The work that is left before it has its values.
  std::weak_ptr<Storage> borrower;               ///< It shares the memory until that changes; see borrow().
};

/// Runs the operations, in any thread's queue, that write this memory and perhaps those that read it.
void finish_work_on(const Storage& storage, bool only_writes);

/// Gives a view the node that follows from its base's.
void follow_base(const Tensor& view);

struct TensorImpl {
  std::shared_ptr<Storage> storage;
  int64_t offset = 0;
  Shape shape, strides;
  DType dtype = DType::float32;
  bool requires_grad = false;
  std::shared_ptr<autograd::Node> node;
  /// What grad() gives where that isn't a leaf's plain gradient: see Node::kept_gradient.
  std::shared_ptr<Tensor> kept_gradient;
  /// For a view, the tensor whose recorded changes in place it shares. One made under NoGrad has none.
  std::shared_ptr<TensorImpl> base;
  uint32_t recorded_changes = 0;  ///< Those so far, or those of the base that a view's node knows.
  bool is_unlinked_view = false;

  bool lags_behind_base() const { return base && base->recorded_changes != recorded_changes; }

  /// The tensor once it has its values and its node. Throws if it is undefined.
  static TensorImpl& of(const Tensor& tensor) {
    TensorImpl& impl = tensor.impl();
    if (impl.storage->queued_writes != 0) finish_work_on(*impl.storage, true);
    if (impl.lags_behind_base()) follow_base(tensor);
    return impl;
  }

  /// The tensor as it is, perhaps only planned.
  static const std::shared_ptr<TensorImpl>& shared(const Tensor& tensor) { return tensor.impl_; }

  static Tensor handle_to(std::shared_ptr<TensorImpl> impl) {
    Tensor tensor;
    tensor.impl_ = std::move(impl);
    return tensor;
  }

  /// Becomes a new tensor.
  Tensor into_tensor() && { return handle_to(std::make_shared<TensorImpl>(std::move(*this))); }
};

/// A defined tensor's storage, perhaps only planned.
inline Storage& storage_of(const Tensor& tensor) { return *TensorImpl::shared(tensor)->storage; }

/// A dense tensor that has no memory yet.
Tensor planned(const Shape& shape, const TensorOptions& options);
/// The same with any order of dimensions in memory.
Tensor planned(Shape shape, Shape strides, DType dtype, Device device);

/// Gives a planned tensor uninitialized memory, and leaves any other as it is.
const Tensor& allocate(const Tensor& tensor);

/// A view of the same storage that records nothing. The offset is relative to the tensor's.
Tensor restrided(const Tensor& tensor, Shape shape, Shape strides, int64_t offset = 0);
inline Tensor alias_of(const Tensor& tensor) { return restrided(tensor, tensor.shape(), tensor.strides()); }

/// A view that keeps today's values: it gets a copy of its own before the tensor next changes.
Tensor borrow(const Tensor& tensor);

/// Comes before a change to a tensor's elements or to how operations treat it. Deferred operations that use
/// it run, and its borrowers get their copy.
void prepare_change(const Tensor& tensor);

/// data() for the library's own code, which uses the address before it next calls an operation.
void* untyped_address_of(const Tensor& tensor);
template <class T = void>
T* address_of(const Tensor& tensor) {
  return static_cast<T*>(untyped_address_of(tensor));
}

/// Makes every handle to `tensor` show the memory of `source`, which has its shape and dtype.
void take_memory(const Tensor& tensor, const Tensor& source);

/// Points a tensor that is all of its storage, and all its views, at a copy of its elements.
void move_storage(const Tensor& tensor, const Tensor& copy);

/// Whether no other pointer owns the object. If so, all that other threads did through theirs has been done.
/// use_count() alone doesn't order that, and on ARM a later read could overtake it.
template <class T>
bool is_only_owner(const std::shared_ptr<T>& pointer) {
  const auto owners = pointer.use_count();
#ifndef __x86_64__
  std::atomic_thread_fence(std::memory_order_acquire);
#endif
  return owners == 1;
}

/// Whether this handle is the only way to reach the tensor's memory.
bool is_only_handle(const Tensor& tensor);
/// The same for a dense tensor, which may then be overwritten.
bool is_exclusive(const Tensor& tensor);

/// Whether a tensor's elements lie as these strides say.
bool has_strides(const Tensor& tensor, const Shape& strides);
/// The tensor if it has these dense strides, or else a copy that does.
Tensor with_strides(Tensor tensor, const Shape& strides);

/// The address of a tensor's elements, or null if it is undefined.
template <class T = void>
T* data_or_null(const Tensor& tensor) {
  return tensor.defined() ? tensor.data<T>() : nullptr;
}

/// Throws unless `other` is undefined or on `tensor`'s device.
void check_same_device(const char* operation, const Tensor& tensor, const Tensor& other);

/// For an operation that autocast runs in float32: a floating tensor as that, if autocast is on.
Tensor autocast_to_float(const Tensor& tensor);

/// Throws unless the tensor is floating.
void check_floating(const char* operation, const Tensor& input);

/// The dtype in which the product `operation` of two tensors runs. Throws unless both are floating and on
/// one device, and, without autocast, of one dtype.
DType product_dtype(const char* operation, const Tensor& left, const Tensor& right);

}  // namespace wick
