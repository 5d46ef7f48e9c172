// Joining tensors, and splitting them.
#include <algorithm>
#include <numeric>

#include <wick/core/graph/record.h>
#include <wick/core/ops/promotion.h>
#include <wick/core/shape.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/host_device.h>

namespace wick {
namespace {

struct Concatenate {
  static constexpr const char* name = "cat";
  int dim;

  void list(Attributes& attributes) const { attributes("dim", dim); }
  Tensor describe(const Tensors& inputs) const {
    const Tensor& first = inputs.front();
    Shape shape = first.shape();
    TensorOptions options = first.options();
    int64_t total = 0;
    for (const Tensor& tensor : inputs) {
      check_same_device(name, first, tensor);
      if (tensor.dim() == first.dim()) shape[dim] = tensor.size(dim);
      check(tensor.shape() == shape, "cat: {} and {} must differ only in dimension {}", first.shape(),
            tensor.shape(), dim);
      options.dtype = promote(options.dtype, tensor.dtype());
      total += shape[dim];
    }
    shape[dim] = total;
    return planned(shape, options);
  }
  Shape sizes_of(const Tensors& inputs) const {
    Shape sizes;
    for (const Tensor& input : inputs) sizes.push_back(input.size(dim));
    return sizes;
  }
  void compute(const Record& record) const {
    const Tensors places = record.result().split(sizes_of(record.inputs), dim);
    for (size_t i = 0; i < places.size(); ++i) places[i].copy_(record.inputs[i]);
  }
  autograd::Backward derivative(const Record& record) const {
    return
        [along = dim, sizes = sizes_of(record.inputs)](const Tensor& gradient, autograd::Gradients& inputs) {
          for (int input = 0; const Tensor& part : gradient.split(sizes, along)) inputs.add(input++, part);
        };
  }
};

/// One node joins all the pieces' gradients, where slices would each fill a whole tensor.
struct Split {
  static constexpr const char* name = "split";
  int dim;
  Shape sizes;

  void list(Attributes& attributes) { attributes("dim", dim)("sizes", sizes); }
  Tensors describe(const Tensors& inputs) const {
    const Tensor& x = inputs[0];
    check(!sizes.empty() && std::ranges::min(sizes) >= 0 &&
              std::reduce(sizes.begin(), sizes.end()) == x.size(dim),
          "split: the sizes {} don't make up dimension {} of {}", sizes, dim, x.shape());
    Tensors pieces;
    Shape shape = x.shape();
    for (int64_t begin = 0; const int64_t each : sizes) {
      shape[dim] = each;
      pieces.push_back(restrided(x, shape, x.strides(), each > 0 ? begin * x.strides()[dim] : 0));
      begin += each;
    }
    return pieces;
  }
  /// The dense tensor of which the gradients are the pieces already, if there is one.
  Tensor whole_of(const Tensors& gradients, const Shape& whole) const {
    const Shape strides = dense_strides(whole);
    int64_t offset = TensorImpl::shared(gradients[0])->offset;
    for (const Tensor& piece : gradients) {
      if (&storage_of(piece) != &storage_of(gradients[0]) || piece.numel() == 0 ||
          !has_strides(piece, strides) || TensorImpl::shared(piece)->offset != offset)
        return {};
      offset += piece.size(dim) * strides[dim];
    }
    return restrided(gradients[0], whole, strides);
  }
  autograd::BackwardOfOutputs derivative(const Record& record) const {
    return [*this, whole = record.inputs[0].shape(), like = record.inputs[0].options()](
               Tensors gradients, autograd::Gradients& inputs) {
      Shape piece = whole;
      for (size_t i = 0; i < sizes.size(); ++i) {
        piece[dim] = sizes[i];
        if (!gradients[i].defined()) gradients[i] = Tensor::zeros(piece, like);
      }
      Tensor joined = grad_enabled() ? Tensor() : whole_of(gradients, whole);
      inputs.add(0, joined.defined() ? std::move(joined) : cat(gradients, dim));
    };
  }
};

}  // namespace

Tensor cat(const std::vector<Tensor>& tensors, int dim) {
  check(!tensors.empty(), "cat: there are no tensors to join");
  check(tensors[0].dim() > 0, "cat: scalars can't be joined; unsqueeze them first");
  return issue(Concatenate{wrap_dim("cat", dim, tensors[0].dim())}, tensors)[0];
}

Tensor stack(const std::vector<Tensor>& tensors, int dim) {
  check(!tensors.empty(), "stack: there are no tensors to join");
  std::vector<Tensor> layers;
  for (const Tensor& tensor : tensors) {
    check(tensor.shape() == tensors[0].shape(), "stack: the shapes {} and {} differ", tensors[0].shape(),
          tensor.shape());
    layers.push_back(tensor.unsqueeze(wrap_dim("stack", dim, tensor.dim() + 1)));
  }
  return cat(layers, dim);
}

std::vector<Tensor> Tensor::split(const Shape& sizes, int dim) const {
  return issue(Split{wrap_dim("split", dim, this->dim()), sizes}, {*this});
}

std::vector<Tensor> Tensor::split(int64_t size, int dim) const {
  const int64_t extent = this->size(dim);
  check(size > 0 || (size == 0 && extent == 0), "split: the pieces' size must be positive, but is {}", size);
  Shape sizes(extent <= size ? 0 : (extent - 1) / size, size);
  sizes.push_back(extent - size * std::ssize(sizes));
  return split(sizes, dim);
}

std::vector<Tensor> Tensor::chunk(int64_t count, int dim) const {
  check(count > 0, "chunk: the number of pieces must be positive, but is {}", count);
  return size(dim) == 0 ? split(Shape(count), dim) : split(ceil_div(size(dim), count), dim);
}

std::vector<Tensor> Tensor::unbind(int dim) const {
  if (size(dim) == 0) return {};
  std::vector<Tensor> pieces = split(1, dim);
  for (Tensor& piece : pieces) piece = piece.squeeze(dim);
  return pieces;
}

Tensor Tensor::roll(const Shape& shifts, const Dims& dims) const {
  if (dims.list.empty() && shifts.size() == 1) return flatten().roll(shifts, 0).view(shape());
  check(!shifts.empty() && shifts.size() == dims.list.size(), "roll: there are {} shifts for {} dimensions",
        shifts.size(), dims.list.size());
  if (numel() == 0) return clone();
  Tensor rolled = *this;
  for (size_t i = 0; i < shifts.size(); ++i) {
    const int64_t extent = size(dims.list[i]);
    const int64_t moved = (shifts[i] % extent + extent) % extent;
    const std::vector<Tensor> parts = rolled.split({extent - moved, moved}, dims.list[i]);
    rolled = cat({parts[1], parts[0]}, dims.list[i]);
  }
  return rolled;
}

Tensor Tensor::repeat(const Shape& times) const {
  check(std::ssize(times) >= dim() && std::ranges::all_of(times, [](int64_t count) { return count >= 0; }),
        "repeat: {} needs a count of at least 0 for each dimension, but got {}", shape(), times);
  Shape sizes = shape();
  sizes.insert(sizes.begin(), times.size() - sizes.size(), 1);
  Tensor result = view(sizes);
  for (int each = result.dim() - 1; each >= 0; --each) {
    if (times[each] == 1) continue;
    const Tensor rows = result.reshape({count_elements({sizes.begin(), sizes.begin() + each}), 1,
                                        count_elements({sizes.begin() + each, sizes.end()})});
    sizes[each] *= times[each];
    result = rows.expand({-1, times[each], -1}).contiguous().view(sizes);
  }
  return &storage_of(result) == &storage_of(*this) ? result.contiguous().clone() : result;
}

}  // namespace wick
