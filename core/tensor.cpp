// Making tensors, their properties, and reading them.

#include <wick/core/autograd.h>
#include <wick/core/graph/modes.h>
#include <wick/core/shape.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/element.h>

namespace wick {

Tensor Tensor::wrap(void* data, const Shape& shape, const TensorOptions& options,
                    std::shared_ptr<void> owner) {
  check(!thread_modes.traces,
        "wrap: a graph would outlive memory that its function wraps; wrap it outside the function");
  Tensor tensor = planned(shape, options);
  check(data != nullptr || count_elements(shape) == 0, "wrap: the address is null");
  check(reinterpret_cast<uintptr_t>(data) % size_of(options.dtype) == 0,
        "wrap: the address isn't aligned for {}", options.dtype);
  Storage& storage = storage_of(tensor);
  storage.data = data;
  storage.owner = std::move(owner);
  storage.exposed = true;
  if (options.requires_grad) tensor.requires_grad_();
  return tensor;
}

Tensor Tensor::from(const std::vector<double>& values, const Shape& shape, const TensorOptions& options) {
  if (thread_modes.traces) {  // It is a graph's constant, of which each run gets a copy that it may change.
    const Tensor constant = [&] {
      const KernelScope untraced;
      return from(values, shape, options);
    }();
    return constant.clone();
  }
  const bool is_mask = options.dtype == DType::boolean;
  const Tensor staged = empty(shape, {.dtype = options.dtype});
  check(std::ssize(values) == staged.numel(), "from: the shape {} needs {} values, but {} were given", shape,
        staged.numel(), values.size());
  with_type(options.dtype, [&]<class T>() {
    T* element = staged.data<T>();
    for (const double value : values) *element++ = convert<T>(is_mask && value != 0 ? 1 : to_wide<T>(value));
  });
  const NoGrad no_grad;
  return empty(shape, options).copy_(staged);
}

TensorImpl& Tensor::impl() const {
  check(defined(), "an undefined tensor was used");
  return *impl_;
}

const Shape& Tensor::shape() const { return impl().shape; }
const Shape& Tensor::strides() const { return impl().strides; }
int64_t Tensor::numel() const { return count_elements(shape()); }
DType Tensor::dtype() const { return impl().dtype; }
Device Tensor::device() const { return impl().storage->device; }

int64_t Tensor::size(int dim) const {
  check(!shape().empty(), "size: a scalar has no dimensions");
  return shape()[wrap_dim("size", dim, this->dim())];
}

TensorOptions Tensor::options() const {
  const bool channels_last = dim() == 4 && !is_contiguous() && strides()[1] == 1;
  return {dtype(), device(), channels_last ? Layout::channels_last : Layout::contiguous};
}

bool Tensor::is_contiguous(Layout layout) const {
  // Every small operation asks this, so it allocates nothing.
  constexpr size_t images_from_inside[] = {1, 3, 2, 0};
  const TensorImpl& own = impl();
  const size_t dims = own.shape.size();
  int64_t dense = 1;
  for (size_t place = 0; place < dims; ++place) {
    const size_t dim =
        layout == Layout::channels_last && dims == 4 ? images_from_inside[place] : dims - 1 - place;
    if (own.shape[dim] != 1 && own.strides[dim] != dense) return numel() == 0;
    dense *= own.shape[dim];
  }
  return true;
}

double Tensor::item() const {
  check(numel() == 1, "item: the tensor must have one element, but has the shape {}", shape());
  return to_vector()[0];
}

std::vector<double> Tensor::to_vector() const {
  untyped_address_of(*this);  // Throws while tracing.
  const Tensor host = detach().contiguous().to(Device::cpu);
  std::vector<double> values(host.numel());
  with_type(dtype(), [&]<class T>() {
    const T* element = address_of<T>(host);
    for (double& value : values) value = static_cast<double>(convert<Wide<T>>(*element++));
  });
  return values;
}

void check_floating(const char* operation, const Tensor& input) {
  check(is_floating(input.dtype()), "{}: the input must be floating, but is {}", operation, input.dtype());
}

void check_same_device(const char* operation, const Tensor& tensor, const Tensor& other) {
  if (!other.defined() || other.device() == tensor.device()) return;
  fail("{}: the tensor {} is on {}, but the tensor {} is on {}; move one with to()", operation,
       tensor.shape(), tensor.device(), other.shape(), other.device());
}

}  // namespace wick
