// The memory behind tensors: planning it, reaching it, and who else may.
#include <mutex>

#include <wick/core/graph/modes.h>
#include <wick/core/graph/unfinished.h>
#include <wick/core/shape.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/runtime/check.h>

namespace wick {
namespace {

/// Guards each storage's borrower, since threads may train on one tensor that none of them changes.
std::mutex borrowing;

std::shared_ptr<Storage> take_borrower(Storage& storage) {
  const std::scoped_lock lock(borrowing);
  return std::exchange(storage.borrower, {}).lock();
}

}  // namespace

std::atomic<uint64_t> Storage::next_number = 0;

Tensor planned(Shape shape, Shape strides, DType dtype, Device device) {
  check_shape(shape);
  auto storage = std::make_shared<Storage>();
  storage->device = device;
  storage->bytes = count_elements(shape) * size_of(dtype);
  return TensorImpl{
      .storage = std::move(storage), .shape = std::move(shape), .strides = std::move(strides), .dtype = dtype}
      .into_tensor();
}

Tensor planned(const Shape& shape, const TensorOptions& options) {
  check_shape(shape);
  return planned(shape, dense_strides(shape, options.layout), options.dtype, options.device);
}

const Tensor& allocate(const Tensor& tensor) {
  if (Storage& storage = storage_of(tensor); storage.data == nullptr) {
    storage.buffer = Buffer(storage.bytes, storage.device);
    storage.data = storage.buffer.data();
  }
  return tensor;  // NOLINT(bugprone-return-const-ref-from-parameter): callers use it at once.
}

Tensor restrided(const Tensor& tensor, Shape shape, Shape strides, int64_t offset) {
  const TensorImpl& base = TensorImpl::of(tensor);
  return TensorImpl{.storage = base.storage,
                    .offset = base.offset + offset,
                    .shape = std::move(shape),
                    .strides = std::move(strides),
                    .dtype = base.dtype}
      .into_tensor();
}

Tensor borrow(const Tensor& tensor) {
  if (storage_of(tensor).exposed) return tensor.detach().clone();  // It may change without notice.
  Tensor view = alias_of(tensor);
  std::shared_ptr<Storage>& storage = TensorImpl::shared(view)->storage;
  untyped_address_of(view);
  const std::scoped_lock lock(borrowing);
  std::shared_ptr<Storage> borrower = storage->borrower.lock();
  if (!borrower) {
    storage->borrower = borrower = std::make_shared<Storage>();
    borrower->data = storage->data;
    borrower->device = storage->device;
    borrower->bytes = storage->bytes;
    borrower->owner = storage;
  }
  storage = std::move(borrower);
  return view;
}

void prepare_change(const Tensor& tensor) {
  Storage& storage = *TensorImpl::of(tensor).storage;
  finish_work_on(storage, false);
  const std::shared_ptr<Storage> borrower = take_borrower(storage);
  if (!borrower) return;
  auto copy = std::make_shared<Buffer>(storage.bytes, storage.device);
  copy_bytes(copy->data(), storage.device, storage.data, storage.device, storage.bytes);
  borrower->data = copy->data();
  borrower->owner = std::move(copy);
}

void* untyped_address_of(const Tensor& tensor) {
  check(!thread_modes.traces,
        "a tensor's values can't be read or written on the host while a function is traced; choose with "
        "where() "
        "instead of `if`, and keep item(), data() and printing outside the function");
  const TensorImpl& impl = TensorImpl::of(tensor);
  Storage& storage = *impl.storage;
  if (storage.unfinished) {
    const KernelScope scope;
    const std::shared_ptr<const Unfinished> work = take_over_work(tensor);
    try {
      work->store(tensor);
    } catch (const OutOfMemory&) {
      storage.unfinished = work;
      throw;
    }
  }
  if (storage.data != nullptr) return static_cast<char*>(storage.data) + impl.offset * size_of(impl.dtype);
  check(storage.bytes == 0, "the tensor {} was made while a function was traced, and has no values",
        impl.shape);
  return nullptr;
}

void* Tensor::address() const {
  void* address = untyped_address_of(*this);
  if (!thread_modes.in_kernel && !impl_->storage->exposed) {
    prepare_change(*this);
    impl_->storage->exposed = true;
  }
  return address;
}

void Tensor::mark_changed() const {
  prepare_change(*this);
  ++impl_->storage->version;
}

void take_memory(const Tensor& tensor, const Tensor& source) {
  finish_work_on(storage_of(tensor), false);
  TensorImpl::of(tensor).storage = TensorImpl::of(source).storage;
  TensorImpl::of(tensor).offset = TensorImpl::of(source).offset;
  TensorImpl::of(tensor).strides = source.strides();
}

void move_storage(const Tensor& tensor, const Tensor& copy) {
  const std::shared_ptr<Storage>& storage = TensorImpl::of(tensor).storage;
  prepare_change(tensor);
  storage->data = copy.data();
  storage->exposed = false;  // A program's pointers stay behind.
  storage->arena = TensorImpl::of(copy).storage;
  // A recorded operation that has saved a view may also hold the old address.
  if (is_only_owner(storage)) storage->buffer = {};
}

bool is_only_handle(const Tensor& tensor) {
  const auto& storage = TensorImpl::of(tensor).storage;
  return is_only_owner(TensorImpl::shared(tensor)) && is_only_owner(storage) &&
         storage->buffer.data() != nullptr;
}

bool is_exclusive(const Tensor& tensor) {
  return is_only_handle(tensor) && tensor.is_contiguous(tensor.options().layout);
}

bool has_strides(const Tensor& tensor, const Shape& strides) {
  for (size_t dim = 0; dim < strides.size(); ++dim) {
    if (tensor.shape()[dim] != 1 && tensor.strides()[dim] != strides[dim]) return tensor.numel() == 0;
  }
  return true;
}

Tensor with_strides(Tensor tensor, const Shape& strides) {
  if (has_strides(tensor, strides)) return tensor;
  return allocate(planned(tensor.shape(), strides, tensor.dtype(), tensor.device())).copy_(tensor);
}

}  // namespace wick
