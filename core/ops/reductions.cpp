#include <algorithm>
#include <numeric>

#include <wick/core/graph/record.h>
#include <wick/core/shape.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/reduce/reduce.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/run.h>

namespace wick {
namespace {

using Kind = kernels::Reduce::Kind;

std::vector<int> all_dims(const Tensor& tensor) {
  std::vector<int> dims(tensor.dim());
  std::iota(dims.begin(), dims.end(), 0);
  return dims;
}

void reduce_into(const Tensor& result, Kind kind, const Tensor& input, const std::vector<bool>& reduced,
                 bool smallest) {
  // Taking the dimensions in memory's order saves a copy. Only an index among several needs the logical one.
  std::vector<int> order = all_dims(input);
  if (kind != Kind::argmax || std::ranges::count(reduced, true) == 1)
    std::ranges::sort(order, {}, [&](int dim) { return std::pair(-input.strides()[dim], dim); });
  // The kernel wants the reduced dimensions side by side, so the later ones move up to the first.
  const auto is_reduced = [&](int dim) { return reduced[dim] && input.size(dim) != 1; };
  const auto first = std::ranges::find_if(order, is_reduced);
  // That would copy the input. So in float32, which suits partial results, the later ones are reduced first.
  const auto gap =
      std::find_if(first, order.end(), [&](int dim) { return !reduced[dim] && input.size(dim) != 1; });
  if (kind != Kind::argmax && input.dtype() == DType::float32 && std::any_of(gap, order.end(), is_reduced) &&
      input.permute(order).is_contiguous()) {
    std::vector<bool> later = reduced;
    for (auto dim = order.begin(); dim != gap; ++dim) later[*dim] = false;
    Shape shape = input.shape();
    for (const int dim : order) shape[dim] = later[dim] ? 1 : shape[dim];
    const Tensor partial = Tensor::empty(shape, {input.dtype(), input.device()});
    reduce_into(partial, kind, input, later, smallest);
    return reduce_into(result, kind, partial, reduced, smallest);
  }
  const auto last = std::stable_partition(first, order.end(), is_reduced);
  const auto extent = [&](auto begin, auto end) {
    return std::accumulate(begin, end, int64_t{1},
                           [&](int64_t count, int dim) { return count * input.size(dim); });
  };

  Shape sizes = input.shape();
  for (const int dim : order) sizes[dim] = reduced[dim] ? 1 : sizes[dim];
  const Tensor ordered = result.view(sizes).permute(order);
  const Tensor output =
      ordered.is_contiguous() ? ordered : Tensor::empty(ordered.shape(), {result.dtype(), result.device()});
  const Tensor dense = input.permute(order).contiguous();
  kernels::run(input.device(), kernels::Reduce{.kind = kind,
                                               .dtype = input.dtype(),
                                               .outer = extent(order.begin(), first),
                                               .size = extent(first, last),
                                               .inner = extent(last, order.end()),
                                               .input = dense.data(),
                                               .output = output.data(),
                                               .smallest = smallest});
  if (!output.is(ordered)) ordered.copy_(output);
}

struct Reduce {
  const char* name;
  Kind kind;
  std::vector<int> dims;
  bool keepdim, smallest;

  void list(Attributes& attributes) const { attributes("dims", dims)("keepdim", keepdim); }

  Shape result_shape(const Tensor& input, bool keeps) const {
    const std::vector<bool> reduced = marked_dims(name, dims, input.dim());
    Shape shape;
    for (int dim = 0; dim < input.dim(); ++dim) {
      const bool chooses = kind == Kind::argmax || kind == Kind::amax;
      check(!chooses || !reduced[dim] || input.size(dim) > 0,
            "{}: there are no elements to choose from in {}", name, input.shape());
      if (keeps || !reduced[dim]) shape.push_back(reduced[dim] ? 1 : input.size(dim));
    }
    return shape;
  }

  Tensor describe(const Tensors& inputs) const {
    const Tensor& x = inputs[0];
    check(kind != Kind::mean || is_floating(x.dtype()), "mean: the tensor must be floating, but is {}",
          x.dtype());
    const bool keeps_dtype = kind == Kind::amax || (kind != Kind::argmax && is_floating(x.dtype()));
    return planned(result_shape(x, keepdim), {keeps_dtype ? x.dtype() : DType::int64, x.device()});
  }

  void compute(const Record& record) const {
    const Tensor& x = record.inputs[0];
    reduce_into(record.result(), kind, x, marked_dims(name, dims, x.dim()), smallest);
  }

  autograd::Backward derivative(const Record& record) const {
    const Tensor& input = record.inputs[0];
    const Shape kept = result_shape(input, true);
    if (kind == Kind::amax) {
      return [along = dims, kept, x = autograd::Saved(input), y = autograd::Saved(record.outputs[0])](
                 const Tensor& gradient, autograd::Gradients& inputs) {
        const Tensor chosen = x->eq(y->view(kept));
        inputs.add(0, gradient.reshape(kept).to(DType::float32) / chosen.sum(along, true) * chosen);
      };
    }
    const int64_t terms = input.numel() / std::max<int64_t>(count_elements(kept), 1);
    return [divides = kind == Kind::mean, terms, kept, whole = input.shape()](const Tensor& gradient,
                                                                              autograd::Gradients& inputs) {
      inputs.add(0, (divides ? gradient / static_cast<double>(terms) : gradient).reshape(kept).expand(whole));
    };
  }
};

Tensor reduce(const char* name, Kind kind, const Tensor& input, const std::vector<int>& dims, bool keepdim,
              bool smallest = false) {
  return call(Reduce{name, kind, dims, keepdim, smallest}, input);
}

ValuesAndIndices extreme(const char* name, const Tensor& input, int dim, bool keepdim, bool smallest) {
  const Tensor indices = reduce(name, Kind::argmax, input, {dim}, true, smallest);
  const Tensor values = input.gather(dim, indices);
  return keepdim ? ValuesAndIndices{values, indices}
                 : ValuesAndIndices{values.squeeze(dim), indices.squeeze(dim)};
}

}  // namespace

Tensor Tensor::sum(const Dims& dims, bool keepdim) const {
  return reduce("sum", Kind::sum, autocast_to_float(*this), dims.list, keepdim);
}
Tensor Tensor::mean(const Dims& dims, bool keepdim) const {
  return reduce("mean", Kind::mean, *this, dims.list, keepdim);
}
Tensor Tensor::argmax() const { return reduce("argmax", Kind::argmax, *this, {}, false); }
Tensor Tensor::argmax(int dim, bool keepdim) const {
  return reduce("argmax", Kind::argmax, *this, {dim}, keepdim);
}
Tensor Tensor::argmax(std::initializer_list<int> dim, bool keepdim) const {
  check(dim.size() <= 1, "argmax: there can be one dimension or none, but {} were given", dim.size());
  return reduce("argmax", Kind::argmax, *this, dim, keepdim);
}
Tensor Tensor::argmin() const { return reduce("argmin", Kind::argmax, *this, {}, false, true); }
Tensor Tensor::argmin(int dim, bool keepdim) const {
  return reduce("argmin", Kind::argmax, *this, {dim}, keepdim, true);
}
Tensor Tensor::amax(const Dims& dims, bool keepdim) const {
  return reduce("amax", Kind::amax, *this, dims.list, keepdim);
}
Tensor Tensor::amin(const Dims& dims, bool keepdim) const {
  return reduce("amin", Kind::amax, *this, dims.list, keepdim, true);
}
ValuesAndIndices Tensor::max(int dim, bool keepdim) const {
  return extreme("max", *this, dim, keepdim, false);
}
ValuesAndIndices Tensor::min(int dim, bool keepdim) const {
  return extreme("min", *this, dim, keepdim, true);
}

}  // namespace wick
