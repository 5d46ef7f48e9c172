#pragma once

#include <wick/kernels/runtime/element.h>
#include <wick/kernels/runtime/math.h>
#include <wick/kernels/softmax/softmax.h>

namespace wick::kernels {

/// What turns a row's scores into log-probabilities. Kept as two terms, since their sum would round away the
/// smaller.
struct Normalizer {
  float largest = 0, sum = 1, log_sum = 0;

  template <class Team, class T>
  WICK_HOST_DEVICE static Normalizer of(const Team& team, const T* scores) {
    const float largest = team.max([=](int j) { return convert<float>(scores[j]); });
    const float sum = team.sum([=](int j) { return Decay()(convert<float>(scores[j]) - largest); });
    return {largest, sum, logf(sum)};
  }

  template <class T>
  WICK_HOST_DEVICE float operator()(T score) const {
    return convert<float>(score) - largest - log_sum;
  }

  /// More exact than the exponential of the logarithm, whose rounding error grows with the row's length.
  template <class T, class Exponential = Decay>
  WICK_HOST_DEVICE float probability(T score, Exponential decay = {}) const {
    return decay(convert<float>(score) - largest) * (1 / sum);
  }
};

/// The input's gradient, given the row's sum of `dy * y`.
WICK_HOST_DEVICE float softmax_gradient(float y, float dy, float total) { return y * (dy - total); }

/// The same for the logarithm, given the row's sum of `dy`.
WICK_HOST_DEVICE float log_softmax_gradient(float y, float dy, float total) {
  return dy - exponential(y) * total;
}

template <class T, class Team>
WICK_HOST_DEVICE void softmax_row(const Softmax& op, const Team& team, int64_t row) {
  const T* x = static_cast<const T*>(op.input) + row * op.columns;
  T* y = static_cast<T*>(op.output) + row * op.columns;
  if constexpr (std::is_same_v<T, float>) {
    if (!op.logarithm) {  // Each exponential is computed once, and scaled where it lies.
      team.each(
          [=, largest = team.max([=](int j) { return x[j]; })](int j) { y[j] = Decay()(x[j] - largest); });
      return team.each([=, scale = 1 / team.sum([=](int j) { return y[j]; })](int j) { y[j] *= scale; });
    }
  }
  const Normalizer normalize = Normalizer::of(team, x);
  if (op.logarithm) {
    team.each([=](int j) { y[j] = convert<T>(normalize(x[j])); });
  } else {
    team.each([=](int j) { y[j] = convert<T>(normalize.probability(x[j])); });
  }
}

template <class T, class Team>
WICK_HOST_DEVICE void softmax_gradient_row(const SoftmaxGradient& op, const Team& team, int64_t row) {
  const int64_t start = row * op.forward.columns;
  const auto y = [values = static_cast<const T*>(op.forward.output) + start](int j) {
    return convert<float>(values[j]);
  };
  const auto dy = [values = static_cast<const T*>(op.output_gradient) + start](int j) {
    return convert<float>(values[j]);
  };
  T* dx = static_cast<T*>(op.input_gradient) + start;
  if (op.forward.logarithm) {
    const float total = team.sum(dy);
    team.each([=](int j) { dx[j] = convert<T>(log_softmax_gradient(y(j), dy(j), total)); });
  } else {
    const float total = team.sum([=](int j) { return dy(j) * y(j); });
    team.each([=](int j) { dx[j] = convert<T>(softmax_gradient(y(j), dy(j), total)); });
  }
}

}  // namespace wick::kernels
