// Gathering and scattering, each of which is the other's gradient, and what is made of them.
#include <array>

#include <wick/core/graph/record.h>
#include <wick/core/shape.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/gather/gather.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/run.h>
#include <wick/kernels/sort/sort.h>

namespace wick {
namespace {

Tensor at_least_1d(const Tensor& tensor) { return tensor.dim() == 0 ? tensor.unsqueeze(0) : tensor; }

Shape with_size(Shape shape, int dim, int64_t size) {
  shape[dim] = size;
  return shape;
}

/// The part of a tensor that starts at its first element.
Tensor corner(Tensor tensor, const Shape& shape) {
  for (int dim = 0; dim < tensor.dim(); ++dim) {
    if (tensor.size(dim) != shape[dim]) tensor = tensor.slice(dim, 0, shape[dim]);
  }
  return tensor;
}

/// Throws unless the index fits inside the tensor in all dimensions but one.
void check_index(const char* name, const Tensor& tensor, int dim, const Tensor& index) {
  check_same_device(name, tensor, index);
  check(index.dtype() == DType::int64, "{}: the index must be int64, but is {}", name, index.dtype());
  bool fits = index.dim() == tensor.dim();
  for (int other = 0; fits && other < index.dim(); ++other)
    fits =
        other == dim ? tensor.size(dim) > 0 || index.numel() == 0 : index.size(other) <= tensor.size(other);
  check(fits, "{}: the index {} doesn't fit the tensor {}", name, index.shape(), tensor.shape());
}

void gather_into(const Tensor& output, const Tensor& source, int dim, const Tensor& index) {
  const Device device = source.device();
  const std::array strides{output.strides(), index.strides(), with_size(source.strides(), dim, 0)};
  kernels::run(device, kernels::Gather{source.dtype(),
                                       {index.shape(), strides},
                                       source.size(dim),
                                       source.strides()[dim],
                                       index.data<int64_t>(),
                                       source.data(),
                                       output.data(),
                                       fault_word(device)});
  if (device == Device::cpu) throw_if_faulted(device);
}

/// The order along a dimension, which varies fastest in the result.
Tensor sorting_order(const Tensor& values, int dim, bool descending) {
  const Tensor rows = values.transpose(dim, -1).contiguous();
  const Tensor order = Tensor::empty(rows.shape(), {DType::int64, rows.device()});
  const int64_t columns = rows.size(-1);
  kernels::run(rows.device(), kernels::Sort{rows.dtype(), columns == 0 ? 0 : rows.numel() / columns, columns,
                                            descending, rows.data(), order.data<int64_t>()});
  return order.transpose(dim, -1);
}

/// A tensor of the given shape, with each element of the source added where its index says.
Tensor scattered(const Tensor& source, int dim, const Tensor& index, const Shape& shape) {
  // A broadcast index is sorted only once.
  Shape distinct = index.shape();
  for (int other = 0; other < index.dim(); ++other) {
    if (other != dim && index.strides()[other] == 0) distinct[other] = std::min<int64_t>(distinct[other], 1);
  }
  const Tensor lines = corner(index, distinct).transpose(dim, -1).contiguous();
  const Tensor order = sorting_order(lines, -1, false);
  const Tensor sorted = lines.gather(-1, order).contiguous();

  const Device device = source.device();
  Tensor sums = Tensor::empty(with_size(index.shape(), dim, shape[dim]), source.options());
  const std::array strides{sums.strides(),
                           with_size(order.transpose(dim, -1).expand(index.shape()).strides(), dim, 0),
                           with_size(source.strides(), dim, 0), with_size(Shape(shape.size()), dim, 1)};
  kernels::run(device, kernels::ScatterSum{source.dtype(),
                                           {sums.shape(), strides},
                                           index.size(dim),
                                           source.strides()[dim],
                                           shape[dim],
                                           sorted.data<int64_t>(),
                                           order.data<int64_t>(),
                                           source.data(),
                                           sums.data(),
                                           fault_word(device)});
  if (device == Device::cpu) throw_if_faulted(device);
  if (sums.shape() == shape) return sums;
  Tensor whole = Tensor::zeros(shape, source.options());
  corner(whole, sums.shape()).copy_(sums);
  return whole;
}

/// The inputs are the source and the index.
struct Gather {
  const char* name;
  int dim;

  void list(Attributes& attributes) const { attributes("dim", dim); }
  Tensor describe(const Tensors& inputs) const {
    check_index(name, inputs[0], dim, inputs[1]);
    return planned(inputs[1].shape(), inputs[0].options());
  }
  void compute(const Record& record) const {
    gather_into(record.result(), record.inputs[0], dim, record.inputs[1]);
  }
  autograd::Backward derivative(const Record& record) const;
};

/// The same inputs, which have one shape.
struct Scatter {
  static constexpr const char* name = "scatter_add";
  int dim;
  Shape shape;

  void list(Attributes& attributes) { attributes("dim", dim)("shape", shape); }
  Tensor describe(const Tensors& inputs) const { return planned(shape, inputs[0].options()); }
  void compute(const Record& record) const {
    record.set_result(scattered(record.inputs[0], dim, record.inputs[1], shape));
  }
  autograd::Backward derivative(const Record& record) const {
    return [along = dim, index = autograd::Saved(record.inputs[1])](const Tensor& gradient,
                                                                    autograd::Gradients& inputs) {
      inputs.add(0, call(Gather{"gather", along}, gradient, *index));
    };
  }
};

autograd::Backward Gather::derivative(const Record& record) const {
  return [reverse = Scatter{dim, record.inputs[0].shape()}, index = autograd::Saved(record.inputs[1])](
             const Tensor& gradient, autograd::Gradients& inputs) {
    inputs.add(0, call(reverse, gradient, *index));
  };
}

Tensor gather_as(const char* name, const Tensor& source, int dim, const Tensor& index) {
  return call(Gather{name, dim}, source, index);
}

struct SortingOrder {
  static constexpr const char* name = "argsort";
  int dim;
  bool descending;

  void list(Attributes& attributes) const { attributes("dim", dim)("descending", descending); }
  static Tensor describe(const Tensors& inputs) {
    return planned(inputs[0].shape(), {DType::int64, inputs[0].device()});
  }
  void compute(const Record& record) const {
    const Tensor order = sorting_order(record.inputs[0], dim, descending);
    record.set_result(order);
  }
};

/// A list of indices along one dimension, repeated along a shape's others.
Tensor along(const Tensor& index, int dim, const Shape& shape) {
  return index.view(with_size(Shape(shape.size(), 1), dim, index.numel()))
      .expand(with_size(shape, dim, index.numel()));
}

struct Unfold {
  static constexpr const char* name = "unfold";
  int dim;
  int64_t size, step;

  void list(Attributes& attributes) { attributes("dim", dim)("size", size)("step", step); }
  Tensor describe(const Tensors& inputs) const {
    const Tensor& x = inputs[0];
    Shape sizes = with_size(x.shape(), dim, (x.size(dim) - size) / step + 1);
    Shape steps = with_size(x.strides(), dim, x.strides()[dim] * std::min(step, x.size(dim)));
    sizes.push_back(size);
    steps.push_back(x.strides()[dim]);
    check_shape(sizes);
    return restrided(x, sizes, steps);
  }
  autograd::Backward derivative(const Record& record) const {
    return [*this, whole = record.inputs[0].shape()](const Tensor& gradient, autograd::Gradients& inputs) {
      Tensor windows = gradient;
      for (int last = gradient.dim() - 1; last > dim + 1; --last) windows = windows.transpose(last, last - 1);
      const Tensor places =
          Tensor::arange(whole[dim], {DType::int64, gradient.device()}).unfold(0, size, step).flatten();
      inputs.add(0, call(Scatter{dim, whole}, windows.flatten(dim, dim + 1), along(places, dim, whole)));
    };
  }
};

}  // namespace

Tensor Tensor::gather(int dim, const Tensor& index) const {
  const Tensor picked =
      gather_as("gather", at_least_1d(*this), wrap_dim("gather", dim, this->dim()), at_least_1d(index));
  return index.dim() == 0 ? picked.squeeze(0) : picked;
}

Tensor Tensor::index_select(int dim, const Tensor& index) const {
  check(index.dim() <= 1, "index_select: the index must be a vector, but is {}", index.shape());
  dim = wrap_dim("index_select", dim, this->dim());
  const Tensor source = at_least_1d(*this);
  const Tensor picked = gather_as("index_select", source, dim, along(index, dim, source.shape()));
  return this->dim() == 0 ? picked.view({}) : picked;
}

Tensor Tensor::scatter_add(int dim, const Tensor& index, const Tensor& source) const {
  dim = wrap_dim("scatter_add", dim, this->dim());
  const Tensor target = at_least_1d(*this);
  const Tensor places = at_least_1d(index);
  check_index("scatter_add", target, dim, places);
  check_index("scatter_add", at_least_1d(source), -1, places);
  check(source.dtype() == dtype(), "scatter_add: the source is {}, but the tensor is {}", source.dtype(),
        dtype());
  if (dtype() == DType::boolean)
    return to(DType::int64).scatter_add(dim, index, source.to(DType::int64)).ne(0);
  const Tensor terms = corner(at_least_1d(source), places.shape());
  return *this + call(Scatter{dim, target.shape()}, terms, places).view(shape());
}

ValuesAndIndices Tensor::sort(int dim, bool descending) const {
  const Tensor order =
      call(SortingOrder{wrap_dim("sort", dim, this->dim()), descending}, at_least_1d(*this)).view(shape());
  return {gather(dim, order), order};
}

ValuesAndIndices Tensor::topk(int64_t k, int dim, bool largest) const {
  dim = wrap_dim("topk", dim, this->dim());
  const Tensor values = at_least_1d(*this);
  check(k >= 0 && k <= values.size(dim), "topk: dimension {} of {} doesn't have {} elements", dim, shape(),
        k);
  const Tensor first = call(SortingOrder{dim, largest}, values).slice(dim, 0, k).contiguous();
  const Tensor indices = this->dim() == 0 ? first.squeeze(0) : first;
  return {gather(dim, indices), indices};
}

Tensor Tensor::flip() const { return flatten().flip(0).view(shape()); }

Tensor Tensor::flip(const Dims& dims) const {
  if (dims.list.empty()) return clone();
  const std::vector<bool> flipped = marked_dims("flip", dims.list, dim());
  Tensor result = dim() == 0 ? clone() : *this;
  for (int each = 0; each < dim(); ++each) {
    if (flipped[each])
      result = result.index_select(
          each, arange(static_cast<double>(size(each) - 1), -1, -1, {DType::int64, device()}));
  }
  return result;
}

Tensor Tensor::unfold(int dim, int64_t size, int64_t step) const {
  dim = wrap_dim("unfold", dim, this->dim());
  check(step > 0 && size >= 0 && size <= at_least_1d(*this).size(dim),
        "unfold: windows of {} in steps of {} don't fit dimension {} of {}", size, step, dim, shape());
  if (this->dim() == 0) return unsqueeze(0).slice(0, 0, size);
  return call(Unfold{dim, size, step}, *this);
}

}  // namespace wick
