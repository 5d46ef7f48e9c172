// Operations whose results share their input's memory.
#include <algorithm>
#include <numeric>

#include <wick/core/engine/node.h>
#include <wick/core/graph/record.h>
#include <wick/core/shape.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/host_device.h>

namespace wick {
namespace {

using autograd::Backward;
using autograd::Gradients;

struct Detach {
  static constexpr const char* name = "detach";

  static Tensor describe(const Tensors& inputs) { return alias_of(inputs[0]); }
};

struct Reshape {
  const char* name;
  Shape shape;
  bool may_copy;

  void list(Attributes& attributes) { attributes("shape", shape); }
  Tensor describe(const Tensors& inputs) const {
    const Tensor& x = inputs[0];
    const Shape wanted = infer_shape(name, x.shape(), shape);
    if (const auto strides = view_strides(x.shape(), x.strides(), wanted))
      return restrided(x, wanted, *strides);
    check(may_copy, "view: {} with the strides {} can't be viewed as {}; use reshape", x.shape(), x.strides(),
          wanted);
    return planned(wanted, {x.dtype(), x.device()});
  }
  static void compute(const Record& record) {
    record.result().view(record.inputs[0].shape()).copy_(record.inputs[0]);
  }
  static Backward derivative(const Record& record) {
    return [whole = record.inputs[0].shape()](const Tensor& gradient, Gradients& inputs) {
      inputs.add(0, gradient.reshape(whole));
    };
  }
};

struct Permute {
  static constexpr const char* name = "permute";
  std::vector<int> dims;

  void list(Attributes& attributes) const { attributes("dims", dims); }
  Tensor describe(const Tensors& inputs) const {
    const Tensor& x = inputs[0];
    check(std::ssize(dims) == x.dim(), "permute: {} has {} dimensions, but {} were given", x.shape(), x.dim(),
          dims.size());
    if (!dims.empty()) marked_dims(name, dims, x.dim());
    Shape sizes;
    Shape steps;
    for (const int dim : dims) {
      sizes.push_back(x.size(dim));
      steps.push_back(x.strides()[wrap_dim(name, dim, x.dim())]);
    }
    return restrided(x, std::move(sizes), std::move(steps));
  }
  Backward derivative(const Record& /*record*/) const {
    const auto count = static_cast<int>(dims.size());
    std::vector<int> inverse(count);
    for (int place = 0; place < count; ++place) inverse[wrap_dim(name, dims[place], count)] = place;
    return [inverse](const Tensor& gradient, Gradients& inputs) { inputs.add(0, gradient.permute(inverse)); };
  }
};

struct Expand {
  static constexpr const char* name = "expand";
  Shape shape;

  void list(Attributes& attributes) { attributes("shape", shape); }
  Tensor describe(const Tensors& inputs) const {
    Shape wanted = shape;
    auto size = wanted.rbegin();
    for (int own = inputs[0].dim() - 1; own >= 0 && size != wanted.rend(); --own, ++size) {
      if (*size == -1) *size = inputs[0].size(own);
    }
    check_shape(wanted);
    return restrided(inputs[0], wanted, broadcast_strides(name, inputs[0], wanted));
  }
  static Backward derivative(const Record& /*record*/) {
    return [](Tensor gradient, Gradients& inputs) { inputs.add(0, std::move(gradient)); };
  }
};

struct Slice {
  static constexpr const char* name = "slice";
  int dim;
  int64_t begin, end, step;

  void list(Attributes& attributes) { attributes("dim", dim)("begin", begin)("end", end)("step", step); }
  Tensor describe(const Tensors& inputs) const {
    const Tensor& x = inputs[0];
    check(step > 0, "slice: the step must be positive, but is {}", step);
    const int64_t extent = x.size(dim);
    const int64_t first = std::clamp<int64_t>(begin < 0 ? begin + extent : begin, 0, extent);
    const int64_t last = std::clamp<int64_t>(end < 0 ? end + extent : end, first, extent);
    Shape sizes = x.shape();
    Shape steps = x.strides();
    sizes[dim] = ceil_div(last - first, std::min(step, extent + 1));
    steps[dim] *= std::min(step, extent + 1);
    return restrided(x, std::move(sizes), std::move(steps), first < last ? first * x.strides()[dim] : 0);
  }
  Backward derivative(const Record& record) const {
    return [*this, whole = record.inputs[0].shape(), like = record.inputs[0].options()](
               const Tensor& gradient, Gradients& inputs) {
      if (grad_enabled()) {
        Shape along(whole.size(), 1);
        along[dim] = gradient.size(dim);
        const Tensor places =
            Tensor::arange(whole[dim], {DType::int64, like.device}).slice(0, begin, end, step);
        return inputs.add(0, Tensor::zeros(whole, gradient.options())
                                 .scatter_add(dim, places.view(along).expand(gradient.shape()), gradient));
      }
      // Many slices of one tensor share one sum, and each costs only its own size.
      Tensor spread = autograd::take_gradient_so_far(0, like.dtype, like.layout);
      if (!spread.defined()) spread = Tensor::zeros(whole, like);
      spread.slice(dim, begin, end, step).add_(gradient);
      inputs.add(0, std::move(spread));
    };
  }
};

}  // namespace

Tensor Tensor::detach() const { return call(Detach{}, *this); }
Tensor Tensor::view(const Shape& shape) const { return call(Reshape{"view", shape, false}, *this); }
Tensor Tensor::reshape(const Shape& shape) const { return call(Reshape{"reshape", shape, true}, *this); }
Tensor Tensor::permute(const std::vector<int>& dims) const { return call(Permute{dims}, *this); }
Tensor Tensor::expand(const Shape& shape) const { return call(Expand{shape}, *this); }

Tensor Tensor::slice(int dim, int64_t begin, int64_t end, int64_t step) const {
  check(this->dim() > 0, "slice: a scalar has no dimensions");
  return call(Slice{wrap_dim("slice", dim, this->dim()), begin, end, step}, *this);
}

Tensor Tensor::flatten(int first, int last) const {
  first = wrap_dim("flatten", first, dim());
  last = wrap_dim("flatten", last, dim());
  check(first <= last, "flatten: the first dimension, {}, comes after the last, {}", first, last);
  if (first == last && dim() > 0) return *this;
  Shape flat = dim() == 0 ? Shape{1} : shape();
  flat[first] = count_elements({flat.begin() + first, flat.begin() + last + 1});
  flat.erase(flat.begin() + first + 1, flat.begin() + last + 1);
  return reshape(flat);
}

Tensor Tensor::unsqueeze(int dim) const {
  Shape wanted = shape();
  wanted.insert(wanted.begin() + wrap_dim("unsqueeze", dim, this->dim() + 1), 1);
  return view(wanted);
}

Tensor Tensor::squeeze(int dim) const {
  Shape wanted = shape();
  dim = wrap_dim("squeeze", dim, this->dim());
  if (!wanted.empty() && wanted[dim] == 1) wanted.erase(wanted.begin() + dim);
  return view(wanted);
}

Tensor Tensor::transpose(int first, int second) const {
  first = wrap_dim("transpose", first, dim());
  second = wrap_dim("transpose", second, dim());
  std::vector<int> dims(dim());
  std::iota(dims.begin(), dims.end(), 0);
  if (first != second) std::swap(dims[first], dims[second]);
  return permute(dims);
}

Tensor Tensor::select(int dim, int64_t index) const {
  check(this->dim() > 0, "select: a scalar has no dimensions");
  dim = wrap_dim("select", dim, this->dim());
  check(index >= -size(dim) && index < size(dim),
        "select: the index {} is out of range for dimension {} of {}", index, dim, shape());
  if (index < 0) index += size(dim);
  return slice(dim, index, index + 1).squeeze(dim);
}

}  // namespace wick
