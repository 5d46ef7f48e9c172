#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>

#include <wick/core/generator.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/init.h>

namespace wick::nn::init {
namespace {

double fan(const Tensor& weight, Fan mode) {
  check(weight.dim() >= 2, "init: the weight must have two dimensions or more, but is {}", weight.shape());
  const int64_t count = weight.numel() / std::max<int64_t>(weight.size(mode == Fan::in ? 0 : 1), 1);
  return static_cast<double>(std::max<int64_t>(count, 1));
}

double kaiming_deviation(const Tensor& weight, const KaimingOptions& options) {
  return std::sqrt(2 / (1 + options.a * options.a) / fan(weight, options.mode));
}

Tensor uniform_with(const Tensor& weight, double deviation) {
  weight.detach().uniform_(-std::numbers::sqrt3 * deviation, std::numbers::sqrt3 * deviation);
  return weight;
}

/// The standard normal distribution's cumulative probability.
double probability_below(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

}  // namespace

Tensor kaiming_normal_(const Tensor& weight, const KaimingOptions& options) {
  weight.detach().normal_(0, kaiming_deviation(weight, options));
  return weight;
}

Tensor kaiming_uniform_(const Tensor& weight, const KaimingOptions& options) {
  return uniform_with(weight, kaiming_deviation(weight, options));
}

Tensor xavier_uniform_(const Tensor& weight, double gain) {
  return uniform_with(weight, gain * std::sqrt(2 / (fan(weight, Fan::in) + fan(weight, Fan::out))));
}

Tensor trunc_normal_(const Tensor& weight, const TruncatedNormal& options) {
  check(options.std > 0 && options.a <= options.b, "trunc_normal_: std must be positive, and a at most b");
  if (generator().skips_host_draws) return weight;
  const double low = (options.a - options.mean) / options.std;
  const double high = (options.b - options.mean) / options.std;
  const Tensor drawn = Tensor::randn(weight.shape());
  // A draw beyond the bounds is replaced by one from between them, found by bisecting the cumulative
  // probability. That is more exact on the negative side.
  const double side = low + high > 0 ? -1 : 1;
  for (float& value : std::span(drawn.data<float>(), drawn.numel())) {
    if (value >= low && value <= high) continue;
    double from = std::max(std::min(side * low, side * high), -40.0);
    double to = std::min(std::max(side * low, side * high), 40.0);
    const double wanted = std::lerp(probability_below(from), probability_below(to), Tensor::rand({}).item());
    for (int step = 0; step < 32; ++step)
      (probability_below((from + to) / 2) < wanted ? from : to) = (from + to) / 2;
    value = static_cast<float>(side * from);
  }
  weight.detach().copy_(drawn.mul_(options.std).add_(options.mean).clamp_(options.a, options.b));
  return weight;
}

Tensor orthogonal_(const Tensor& weight, double gain) {
  const auto columns = static_cast<int64_t>(fan(weight, Fan::in));
  if (weight.numel() == 0 || generator().skips_host_draws) return weight;
  const auto wide = [&](const Tensor& matrix) {
    return weight.size(0) < columns ? matrix : matrix.transpose(0, 1);
  };
  const Tensor drawn = wide(Tensor::randn({weight.size(0), columns}));
  // The modified method of Gram and Schmidt, in float64.
  std::vector<double> values = drawn.to_vector();
  const int64_t length = drawn.size(1);
  for (auto row = values.begin(); row != values.end(); row += length) {
    for (auto earlier = values.begin(); earlier != row; earlier += length) {
      const double along = std::inner_product(row, row + length, earlier, 0.0);
      for (int64_t i = 0; i < length; ++i) row[i] -= along * earlier[i];
    }
    const double norm = std::sqrt(std::inner_product(row, row + length, row, 0.0));
    for (int64_t i = 0; i < length; ++i) row[i] /= norm;
  }
  weight.detach().copy_(wide(Tensor::from(values, drawn.shape()) * gain).reshape(weight.shape()));
  return weight;
}

Tensor dirac_(const Tensor& weight, int groups) {
  check(weight.dim() >= 3 && groups > 0 && weight.size(0) % groups == 0,
        "dirac_: {} isn't the weight of a convolution with {} groups", weight.shape(), groups);
  Tensor centre = weight.detach().zero_();
  while (centre.dim() > 2) centre = centre.select(-1, centre.size(-1) / 2);
  centre.copy_(Tensor::eye(weight.size(0) / groups, weight.size(1)).repeat({groups, 1}));
  return weight;
}

}  // namespace wick::nn::init
