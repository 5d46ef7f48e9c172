// Running sums and products. Both are the recurrence y[i] = factor[i] × y[i - 1] + term[i], and so is its
// gradient.
#include <wick/core/graph/record.h>
#include <wick/core/ops/resize.h>
#include <wick/core/shape.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/runtime/run.h>
#include <wick/kernels/scan/scan.h>

namespace wick {
namespace {

/// Along the middle of three dimensions. Either of the two may be undefined.
Tensor recur(const Tensor& factors, const Tensor& terms, bool backwards) {
  constexpr int64_t piece = 128;
  const Tensor& lines = terms.defined() ? terms : factors;
  const int64_t outer = lines.size(0);
  const int64_t size = lines.size(1);
  const int64_t inner = lines.size(2);
  const TensorOptions options{lines.dtype(), lines.device()};
  if (size <= 4 * piece || lines.device() == Device::cpu) {
    const Tensor a = factors.defined() ? factors.contiguous() : factors;
    const Tensor b = terms.defined() ? terms.contiguous() : terms;
    Tensor values = Tensor::empty(lines.shape(), options);
    kernels::run(lines.device(), kernels::Scan{lines.dtype(), outer, size, inner, backwards, data_or_null(a),
                                               data_or_null(b), values.data()});
    return values;
  }
  // A GPU goes through the pieces of a long line side by side. Then each goes on from the end of the one
  // before it.
  const int64_t pieces = ceil_div(size, piece);
  const auto cut = [&](const Tensor& whole, double neutral) {
    return whole.defined()
               ? nn::pad(whole, {0, 0, 0, pieces * piece - size}, {.value = neutral}).view({-1, piece, inner})
               : whole;
  };
  const auto by_pieces = [&](const Tensor& a, const Tensor& b) {
    return recur(a, b, backwards).view({outer, pieces, piece, inner});
  };
  const auto ends = [&](const Tensor& all) {
    return all.defined() ? all.select(2, backwards ? 0 : -1) : all;
  };
  const auto followers = [&](const Tensor& all) { return backwards ? all.slice(1, 0, -1) : all.slice(1, 1); };
  const Tensor cut_factors = cut(factors, 1);
  const Tensor products = factors.defined() ? by_pieces(cut_factors, {}) : Tensor();
  const Tensor sums = terms.defined() ? by_pieces(cut_factors, cut(terms, 0)) : Tensor();
  const Tensor totals = recur(ends(products), ends(sums), backwards).unsqueeze(2);
  const Tensor starts = backwards ? totals.slice(1, 1) : totals.slice(1, 0, -1);
  if (!terms.defined()) {
    followers(products).mul_(starts);
  } else {
    factors.defined() ? followers(sums).addcmul_(followers(products), starts) : followers(sums).add_(starts);
  }
  return (terms.defined() ? sums : products).flatten(1, 2).slice(1, 0, size).contiguous();
}

/// The inputs are the factors and the terms.
struct Recurrence {
  const char* name;
  int dim;
  bool backwards = false;

  void list(Attributes& attributes) const { attributes("dim", dim)("backwards", backwards); }
  static Tensor describe(const Tensors& inputs) {
    const Tensor& x = inputs[inputs[1].defined() ? 1 : 0];
    return planned(x.shape(), {is_floating(x.dtype()) ? x.dtype() : DType::int64, x.device()});
  }
  void compute(const Record& record) const {
    const Tensor& result = record.outputs[0];
    const Shape& shape = result.shape();
    const Shape lines{count_elements({shape.begin(), shape.begin() + dim}), shape[dim],
                      count_elements({shape.begin() + dim + 1, shape.end()})};
    const auto as_lines = [&](const Tensor& x) {
      return x.defined() ? x.to(is_floating(x.dtype()) ? DType::float32 : DType::int64).reshape(lines) : x;
    };
    const Tensor values =
        recur(as_lines(record.inputs[0]), as_lines(record.inputs[1]), backwards).view(shape);
    record.set_result(values);
  }

  /// Each element moves on by a step, and `first` takes the place that that leaves.
  Tensor delayed(const Tensor& x, double first) const {
    Shape sizes(2L * (x.dim() - dim - 1));
    sizes.insert(sizes.end(), {backwards ? -1 : 1, backwards ? 1 : -1});
    return x.numel() == 0 ? x : nn::pad(x, sizes, {.value = first});
  }

  autograd::Backward derivative(const Record& record) const {
    const Tensor& factors = record.inputs[0];
    return [*this, a = autograd::Saved(factors),
            y = autograd::Saved(factors.defined() ? record.outputs[0] : Tensor()),
            start = record.inputs[1].defined() ? 0 : 1](const Tensor& gradient, autograd::Gradients& inputs) {
      const Recurrence reverse{name, dim, !backwards};
      Tensor slopes = call(reverse, a->defined() ? reverse.delayed(a(), 1) : Tensor(), gradient);
      if (inputs.wanted(0)) inputs.add(0, slopes * delayed(y(), start));
      inputs.add(1, std::move(slopes));
    };
  }
};

Tensor accumulate_along(const char* name, const Tensor& input, int dim, bool multiplies) {
  const Recurrence recurrence{name, wrap_dim(name, dim, input.dim())};
  if (input.dim() == 0) return accumulate_along(name, input.unsqueeze(0), 0, multiplies).squeeze(0);
  const Tensor x = autocast_to_float(input);
  return multiplies ? call(recurrence, x, Tensor()) : call(recurrence, Tensor(), x);
}

}  // namespace

Tensor Tensor::cumsum(int dim) const { return accumulate_along("cumsum", *this, dim, false); }
Tensor Tensor::cumprod(int dim) const { return accumulate_along("cumprod", *this, dim, true); }

Tensor Tensor::prod(const Dims& dims, bool keepdim) const {
  const std::vector<bool> reduced = marked_dims("prod", dims.list, dim());
  // In float32 until the end, so that it rounds once.
  const Tensor x = autocast_to_float(*this);
  Tensor products = x.to(is_floating(dtype()) ? DType::float32 : DType::int64);
  Shape shape;
  for (int each = 0; each < dim(); ++each) {
    if (keepdim || !reduced[each]) shape.push_back(reduced[each] ? 1 : size(each));
    if (reduced[each])
      products = size(each) == 0 ? products.sum(each, true) + 1 : products.cumprod(each).slice(each, -1);
  }
  return products.clone().view(shape).to(is_floating(dtype()) ? x.dtype() : DType::int64);
}

}  // namespace wick
