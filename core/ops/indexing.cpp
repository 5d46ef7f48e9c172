// Gathering and scattering, each of which is the other's gradient, and what is made of them.
#include <array>

#include <wick/core/graph/modes.h>
#include <wick/core/graph/record.h>
#include <wick/core/shape.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/copy/copy.h>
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

/// The first `kept` of the order along a dimension, which varies fastest in the result.
Tensor sorting_order(const Tensor& values, int dim, bool descending, int64_t kept) {
  const Tensor rows = values.transpose(dim, -1).contiguous();
  const Tensor order = Tensor::empty(rows.shape(), {DType::int64, rows.device()});
  const int64_t columns = rows.size(-1);
  kernels::run(rows.device(), kernels::Sort{rows.dtype(), columns == 0 ? 0 : rows.numel() / columns, columns,
                                            kept, descending, rows.data(), order.data<int64_t>()});
  return order.slice(-1, 0, kept).transpose(dim, -1);
}

/// An index without the repeats that broadcasting has given it.
Tensor distinct_lines(const Tensor& index, int dim) {
  Shape distinct = index.shape();
  for (int other = 0; other < index.dim(); ++other) {
    if (other != dim && index.strides()[other] == 0) distinct[other] = std::min<int64_t>(distinct[other], 1);
  }
  return corner(index, distinct);
}

using ScatterKind = kernels::Scatter::Kind;

/// The source and the index have one shape, and so has the output but for the dimension.
void scatter_into(const Tensor& output, ScatterKind kind, const Tensor& source, int dim,
                  const Tensor& index) {
  const Device device = source.device();
  if (device == Device::cpu && (kind == ScatterKind::sum || kind == ScatterKind::add) &&
      size_of(source.dtype()) == 2) {
    const Tensor sums = output.to(DType::float32);
    scatter_into(sums, kind, source.to(DType::float32), dim, index);
    output.copy_(sums);
    return;
  }
  kernels::Scatter op{kind,
                      source.dtype(),
                      index.size(dim),
                      source.strides()[dim],
                      output.size(dim),
                      output.strides()[dim],
                      source.data(),
                      output.data(),
                      fault_word(device)};
  if (device == Device::cpu) {
    op.lines = {with_size(index.shape(), dim, 1),
                std::array{output.strides(), index.strides(), source.strides()}};
    op.index = index.data<int64_t>();
    op.index_stride = index.strides()[dim];
    kernels::run(device, op);
    return throw_if_faulted(device);
  }
  const Tensor lines = distinct_lines(index, dim).transpose(dim, -1).contiguous();
  const Tensor order = sorting_order(lines, -1, false, op.size);
  const Tensor sorted = lines.gather(-1, order).contiguous();
  op.indexer = {output.shape(),
                std::array{output.strides(),
                           with_size(order.transpose(dim, -1).expand(index.shape()).strides(), dim, 0),
                           with_size(source.strides(), dim, 0), with_size(Shape(output.dim()), dim, 1)}};
  op.sorted = sorted.data<int64_t>();
  op.order = order.data<int64_t>();
  kernels::run(device, op);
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

/// The same inputs, which have one shape, and a tensor to start from. Without that, it starts from zeros of
/// `shape`.
struct Scatter {
  const char* name;
  int dim;
  Shape shape;
  bool overwrites = false;

  void list(Attributes& attributes) { attributes("dim", dim)("shape", shape); }
  Tensor describe(const Tensors& inputs) const {
    return inputs[2].defined() ? planned(inputs[2].shape(), inputs[2].options())
                               : planned(shape, inputs[0].options());
  }
  void compute(const Record& record) const {
    const Tensor& index = record.inputs[1];
    const Tensor& result = record.result();
    const Tensor reached = corner(result, with_size(index.shape(), dim, result.size(dim)));
    // The CPU's threads share lines, so all of them had better clear a single one.
    const bool is_filled = record.inputs[2].defined() || reached.shape() != shape ||
                           (result.device() == Device::cpu && result.numel() == result.size(dim));
    if (is_filled)
      record.inputs[2].defined() ? void(result.copy_(record.inputs[2]))
                                 : zero_bytes(result.data(), result.device(), result.nbytes());
    scatter_into(reached,
                 overwrites ? ScatterKind::overwrite : (is_filled ? ScatterKind::add : ScatterKind::sum),
                 record.inputs[0], dim, index);
  }

  /// Whether each index is the last for its place.
  Tensor survivors(const Tensor& index, int64_t places) const {
    const KernelScope scope;
    const Tensor lines = distinct_lines(index, dim);
    const Tensor turns = Tensor::arange(lines.size(dim), lines.options())
                             .view(with_size(Shape(lines.dim(), 1), dim, lines.size(dim)))
                             .expand(lines.shape());
    const Tensor last = Tensor::empty(with_size(lines.shape(), dim, places), {DType::int64, index.device()});
    scatter_into(last, ScatterKind::overwrite, turns, dim, lines);
    return last.gather(dim, lines).eq(turns);
  }

  autograd::Backward derivative(const Record& record) const {
    return [*this, index = autograd::Saved(record.inputs[1])](Tensor gradient, autograd::Gradients& inputs) {
      if (overwrites && !grad_enabled() && gradient.device() == Device::cpu) {
        if (!is_exclusive(gradient)) gradient = gradient.clone();
        const Tensor taken = Tensor::empty(index->shape(), {gradient.dtype()});
        scatter_into(corner(gradient, with_size(taken.shape(), dim, gradient.size(dim))),
                     ScatterKind::take_back, taken, dim, *index);
        inputs.add(0, taken);
        return inputs.add(2, std::move(gradient));
      }
      if (inputs.wanted(0)) {
        Tensor picked = call(Gather{"gather", dim}, gradient, *index);
        inputs.add(0, overwrites ? where(survivors(*index, gradient.size(dim)), std::move(picked), 0)
                                 : std::move(picked));
      }
      if (overwrites && inputs.wanted(2))
        gradient =
            call(*this, Tensor::zeros({}, {gradient.dtype(), gradient.device()}).expand(index->shape()),
                 *index, gradient);
      inputs.add(2, std::move(gradient));
    };
  }
};

autograd::Backward Gather::derivative(const Record& record) const {
  return [reverse = Scatter{"scatter_add", dim, record.inputs[0].shape()},
          index = autograd::Saved(record.inputs[1])](const Tensor& gradient, autograd::Gradients& inputs) {
    // An embedding's rows go straight into its table's gradient, of which they may be a small part.
    const bool picks_rows =
        reverse.shape.size() == 2 && reverse.dim == 0 && gradient.size(1) == reverse.shape[1];
    if (grad_enabled() || !picks_rows || gradient.dtype() != DType::float32 || gradient.size(1) < 2)
      return inputs.add(0, call(reverse, gradient, *index, Tensor()));
    const auto [table, accumulate] = inputs.target(0);
    scatter_into(table, accumulate ? ScatterKind::add : ScatterKind::sum, gradient, 0, *index);
  };
}

Tensor gather_as(const char* name, const Tensor& source, int dim, const Tensor& index) {
  return call(Gather{name, dim}, source, index);
}

struct SortingOrder {
  static constexpr const char* name = "argsort";
  int dim;
  bool descending;
  int64_t kept;  ///< How many of the first it gives.

  void list(Attributes& attributes) { attributes("dim", dim)("descending", descending)("count", kept); }
  Tensor describe(const Tensors& inputs) const {
    return planned(with_size(inputs[0].shape(), dim, kept), {DType::int64, inputs[0].device()});
  }
  void compute(const Record& record) const {
    const Tensor order = sorting_order(record.inputs[0], dim, descending, kept);
    // A few places shouldn't keep the memory of all.
    kept == record.inputs[0].size(dim) ? record.set_result(order) : void(record.result().copy_(order));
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
      inputs.add(0, call(Scatter{"scatter_add", dim, whole}, windows.flatten(dim, dim + 1),
                         along(places, dim, whole), Tensor()));
    };
  }
};

struct Flip {
  static constexpr const char* name = "flip";
  std::vector<int> dims;

  void list(Attributes& attributes) const { attributes("dims", dims); }
  Tensor describe(const Tensors& inputs) const {
    marked_dims(name, dims, inputs[0].dim());
    return planned(inputs[0].shape(), inputs[0].options());
  }
  /// It is a copy that reads backwards.
  void compute(const Record& record) const {
    const Tensor& x = record.inputs[0];
    const Tensor& result = record.result();
    const std::vector<bool> flipped = marked_dims(name, dims, x.dim());
    std::array strides{result.strides(), x.strides()};
    const char* first = x.data<char>();
    for (int dim = 0; dim < x.dim() && x.numel() > 0; ++dim) {
      if (!flipped[dim]) continue;
      first += (x.size(dim) - 1) * strides[1][dim] * static_cast<int64_t>(size_of(x.dtype()));
      strides[1][dim] *= -1;
    }
    kernels::run(x.device(), kernels::Copy{{x.shape(), strides}, x.dtype(), x.dtype(), first, result.data()});
  }
  autograd::Backward derivative(const Record& /*record*/) const {
    return [*this](const Tensor& gradient, autograd::Gradients& inputs) {
      inputs.add(0, call(*this, gradient));
    };
  }
};

/// The source may be larger than the index, or have no dimensions.
Tensor scatter_as(const char* name, bool overwrites, const Tensor& tensor, int dim, const Tensor& index,
                  const Tensor& source) {
  dim = wrap_dim(name, dim, tensor.dim());
  const Tensor target = at_least_1d(tensor);
  const Tensor places = at_least_1d(index);
  const Tensor terms = source.dim() == 0 && overwrites ? source.expand(places.shape()) : at_least_1d(source);
  check_index(name, target, dim, places);
  check_index(name, terms, -1, places);
  check(source.dtype() == tensor.dtype(), "{}: the source is {}, but the tensor is {}", name, source.dtype(),
        tensor.dtype());
  Tensor result = call(Scatter{name, dim, {}, overwrites}, corner(terms, places.shape()), places, target);
  return tensor.dim() == 0 ? result.squeeze(0) : result;
}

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
  if (dtype() == DType::boolean && source.dtype() == dtype())
    return to(DType::int64).scatter_add(dim, index, source.to(DType::int64)).ne(0);
  return scatter_as("scatter_add", false, *this, dim, index, source);
}

Tensor Tensor::scatter(int dim, const Tensor& index, const Operand& source) const {
  if (index.numel() == 0) return clone();
  return scatter_as("scatter", true, *this, dim, index,
                    source.tensor.defined() ? source.tensor : full({}, source.number, {dtype(), device()}));
}

ValuesAndIndices Tensor::sort(int dim, bool descending) const {
  return topk(at_least_1d(*this).size(wrap_dim("sort", dim, this->dim())), dim, descending);
}

ValuesAndIndices Tensor::topk(int64_t k, int dim, bool largest) const {
  dim = wrap_dim("topk", dim, this->dim());
  const Tensor values = at_least_1d(*this);
  check(k >= 0 && k <= values.size(dim), "topk: dimension {} of {} doesn't have {} elements", dim, shape(),
        k);
  const Tensor first = call(SortingOrder{dim, largest, k}, values);
  const Tensor indices = this->dim() == 0 ? first.squeeze(0) : first;
  return {gather(dim, indices), indices};
}

Tensor Tensor::flip() const { return flatten().flip(0).view(shape()); }

Tensor Tensor::flip(const Dims& dims) const {
  return dims.list.empty() ? clone() : call(Flip{dims.list}, *this);
}

Tensor Tensor::unfold(int dim, int64_t size, int64_t step) const {
  dim = wrap_dim("unfold", dim, this->dim());
  check(step > 0 && size >= 0 && size <= at_least_1d(*this).size(dim),
        "unfold: windows of {} in steps of {} don't fit dimension {} of {}", size, step, dim, shape());
  if (this->dim() == 0) return unsqueeze(0).slice(0, 0, size);
  return call(Unfold{dim, size, step}, *this);
}

}  // namespace wick
