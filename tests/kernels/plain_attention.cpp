#include <algorithm>
#include <cmath>

#include <wick/tests/kernels/plain_attention.h>

namespace wick::test {
namespace {

/// A tensor's values, and their gradients.
struct Variable {
  Variable(const Tensor& tensor, const Shape& output_shape)
      : shape(tensor.shape()), output(output_shape), values(tensor.to_vector()), slopes(values.size()) {}

  int64_t at(int64_t sample, int64_t head, int64_t row, int64_t column) const {
    const int64_t matrix = sample * shape[0] / output[0] * shape[1] + head * shape[1] / output[1];
    return (matrix * shape[2] + (shape[2] == 1 ? 0 : row)) * shape[3] + (shape[3] == 1 ? 0 : column);
  }

  Shape shape, output;
  std::vector<double> values, slopes;
};

}  // namespace

std::array<std::vector<double>, 6> PlainAttention::compute() const {
  const Shape& shape = gradient.shape();
  Variable q(query, shape);
  Variable k(key, shape);
  Variable v(value, shape);
  Variable mask(terms, shape);
  const Variable kept(factors, shape);
  const Variable dy(gradient, shape);
  std::vector<double> y(dy.values.size());
  std::vector<double> sensitivities(mask.values.size());
  const int64_t features = query.size(3);
  for (int64_t row = 0; row < shape[0] * shape[1] * shape[2]; ++row) {
    const int64_t b = row / shape[2] / shape[1];
    const int64_t h = row / shape[2] % shape[1];
    const int64_t i = row % shape[2];
    const int64_t keys = is_causal ? std::min(i + 1, key.size(2)) : key.size(2);
    const int64_t own = q.at(b, h, i, 0);
    std::vector<double> weights(keys);
    double largest = -INFINITY;
    for (int64_t j = 0; j < keys; ++j) {
      const int64_t other = k.at(b, h, j, 0);
      for (int64_t e = 0; e < features; ++e) weights[j] += q.values[own + e] * k.values[other + e] * scale;
      weights[j] += mask.values[mask.at(b, h, i, j)];
      largest = std::max(largest, weights[j]);
    }
    if (largest == -INFINITY) continue;
    double sum = 0;
    for (double& weight : weights) sum += weight = std::exp(weight - largest);

    std::vector<double> slopes(keys);
    double mean = 0;
    for (int64_t j = 0; j < keys; ++j) {
      weights[j] /= sum;
      const double factor = kept.values[kept.at(b, h, i, j)];
      const int64_t other = v.at(b, h, j, 0);
      for (int64_t e = 0; e < shape[3]; ++e) {
        y[row * shape[3] + e] += weights[j] * factor * v.values[other + e];
        v.slopes[other + e] += weights[j] * factor * dy.values[row * shape[3] + e];
        slopes[j] += factor * v.values[other + e] * dy.values[row * shape[3] + e];
      }
      mean += weights[j] * slopes[j];
    }
    double mean_terms = 0;  // The mean is also the output times its gradient.
    for (int64_t e = row * shape[3]; e < (row + 1) * shape[3]; ++e)
      mean_terms += std::abs(y[e] * dy.values[e]);
    for (int64_t j = 0; j < keys; ++j) {
      sensitivities[mask.at(b, h, i, j)] += weights[j] * mean_terms;
      const double slope = weights[j] * (slopes[j] - mean);
      const int64_t other = k.at(b, h, j, 0);
      mask.slopes[mask.at(b, h, i, j)] += slope;
      for (int64_t e = 0; e < features; ++e) {
        q.slopes[own + e] += slope * scale * k.values[other + e];
        k.slopes[other + e] += slope * scale * q.values[own + e];
      }
    }
  }
  return {y, q.slopes, k.slopes, v.slopes, mask.slopes, sensitivities};
}

}  // namespace wick::test
