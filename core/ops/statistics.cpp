// Reductions that are made of formulas and sums. They work in float32, and round once at the end.
#include <algorithm>
#include <cmath>

#include <wick/core/ops/elementwise.h>
#include <wick/core/tensor_impl.h>

namespace wick {
namespace {

/// |x|^p, with a gradient of 0 rather than NaN where x is 0.
Tensor power_of_size(const Tensor& values, double exponent) {
  const auto root = [](Input x) { return where(x == 0, 0, sqrt(abs(where(x == 0, 1, x)))); };
  const auto any = [](Input x, Input p) {
    return where(x == 0, pow(0, p), pow(abs(where(x == 0, 1, x)), p));
  };
  if (exponent == 2) return values.square();
  return exponent == 0.5 ? formula("sqrt", root)(values) : formula("pow", any)(values, exponent);
}

Tensor variance(const char* name, const Tensor& input, const Dims& dims, const VarianceOptions& options) {
  check_floating(name, input);
  const Tensor x = input.to(DType::float32);
  const Tensor mean = x.mean(dims.list, true);
  const int64_t count = x.numel() / std::max<int64_t>(mean.numel(), 1);
  const Tensor squares = formula("var", [](Input a, Input m) { return (a - m) * (a - m); })(x, mean);
  return squares.sum(dims.list, options.keepdim) /
         std::max(0.0, static_cast<double>(count) - options.correction);
}

Tensor log_of_summed_exponentials(const Tensor& x, const Dims& dims, bool keepdim) {
  if (x.numel() == 0) return x.sum(dims.list, keepdim).log();
  // Taking the largest out first keeps the exponentials from overflowing.
  const Tensor largest = x.detach().amax(dims, true);
  const Tensor shift = where(largest.isfinite(), largest, 0);
  const Tensor sums =
      formula("exp", [](Input a, Input m) { return exp(a - m); })(x, shift).sum(dims.list, keepdim);
  return formula("logsumexp", [](Input s, Input m) { return log(s) + m; })(sums, shift.reshape(sums.shape()));
}

Tensor p_norm(const Tensor& x, const Dims& dims, bool keepdim, double p) {
  if (std::isinf(p)) return p > 0 ? x.abs().amax(dims, keepdim) : x.abs().amin(dims, keepdim);
  if (p == 0) return x.sign().abs().sum(dims.list, keepdim);
  if (p == 1) return x.abs().sum(dims.list, keepdim);
  return power_of_size(power_of_size(x, p).sum(dims.list, keepdim), 1 / p);
}

}  // namespace

Tensor Tensor::any() const { return to(DType::boolean).sum().ne(0); }
Tensor Tensor::any(const Dims& dims, bool keepdim) const {
  return dims.list.empty() ? ne(0) : to(DType::boolean).sum(dims.list, keepdim).ne(0);
}
Tensor Tensor::all() const { return eq(0).any().eq(0); }
Tensor Tensor::all(const Dims& dims, bool keepdim) const { return eq(0).any(dims, keepdim).eq(0); }

Tensor Tensor::var(const Dims& dims, const VarianceOptions& options) const {
  return variance("var", *this, dims, options).to(dtype());
}

Tensor Tensor::std(const Dims& dims, const VarianceOptions& options) const {
  return power_of_size(variance("std", *this, dims, options), 0.5).to(dtype());
}

Tensor Tensor::logsumexp(const Dims& dims, bool keepdim) const {
  const Tensor x = autocast_to_float(*this);
  return log_of_summed_exponentials(x.to(DType::float32), dims, keepdim)
      .to(is_floating(dtype()) ? x.dtype() : DType::float32);
}

Tensor Tensor::norm(const Dims& dims, bool keepdim, double p) const {
  check_floating("norm", *this);
  const Tensor x = autocast_to_float(*this);
  return p_norm(x.to(DType::float32), dims, keepdim, p).to(x.dtype());
}

}  // namespace wick
