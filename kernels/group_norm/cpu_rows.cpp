// With one pixel, as in LayerNorm, a group is a row. It stays in L1, so float32 and several passes serve.
#include <wick/kernels/group_norm/cpu_rows.h>
#include <wick/kernels/group_norm/formulas.h>
#include <wick/kernels/loops/rows.h>
#include <wick/kernels/loops/share_arrays.h>
#include <wick/kernels/runtime/element.h>
#include <wick/kernels/runtime/memory.h>

namespace wick::kernels {
namespace {

template <class T>
void add_row(const GroupNorm& op, VectorTeam team, int64_t start) {
  const auto add = [&]<class Other>(const Other* residual) {
    team.each([x = static_cast<const T*>(op.input) + start, sum = static_cast<T*>(op.sum) + start,
               other = residual + start](int j) {
      sum[j] = convert<T>(convert<float>(x[j]) + convert<float>(other[j]));
    });
  };
  if constexpr (std::is_same_v<T, float>) {
    with_floating_type(op.residual_dtype,
                       [&]<class Other>() { add(static_cast<const Other*>(op.residual)); });
  } else {
    add(static_cast<const T*>(op.residual));
  }
}

template <class T>
void normalize_row(const GroupNorm& op, VectorTeam team, int64_t row) {
  const int64_t start = row * team.columns;
  if (op.residual != nullptr) add_row<T>(op, team, start);
  const auto x = [values = static_cast<const T*>(op.values()) + start](int j) {
    return convert<float>(values[j]);
  };
  const float each = 1 / static_cast<float>(team.columns);
  // Measuring from the first element keeps the digits of values that lie far from zero.
  const float origin = x(0);
  const float distance = team.sum([=](int j) { return x(j) - origin; }) * each;
  const float mean = origin + distance;
  const GroupSums<float> errors{origin - mean + distance,
                                team.sum([=](int j) { return (x(j) - mean) * (x(j) - mean); }) * each};
  const float scale = inverse_deviation_of(errors.variance(), op.eps);
  op.mean[row] = mean;
  op.inverse_deviation[row] = scale;
  const int64_t channel = op.groups == 1 ? 0 : row % op.groups * team.columns;
  team.each([=, y = static_cast<T*>(op.output) + start, weight = op.weight + channel,
             bias = op.bias + channel](int j) {
    y[j] = convert<T>(standardized(x(j), mean, scale) * weight[j] + bias[j]);
  });
}

/// Adds the terms of the bias's gradient, and after them the weight's, to `sums` unless that is null.
template <class T>
void differentiate_row(const GroupNormGradient& op, VectorTeam team, int64_t row, float* sums) {
  const GroupNorm& norm = op.forward;
  const int64_t start = row * team.columns;
  const int64_t channel = norm.groups == 1 ? 0 : row % norm.groups * team.columns;
  const float scale = norm.inverse_deviation[row];
  const auto standard = [scale, mean = norm.mean[row], x = static_cast<const T*>(norm.values()) + start](
                            int j) { return standardized(convert<float>(x[j]), mean, scale); };
  const auto dy = [values = static_cast<const T*>(op.output_gradient) + start](int j) {
    return convert<float>(values[j]);
  };
  if (sums != nullptr) {
    team.each([=, biases = sums + channel, weights = sums + norm.channels() + channel](int j) {
      biases[j] += dy(j);
      weights[j] += dy(j) * standard(j);
    });
  }
  if (norm.output == nullptr) return;
  // Adding zero rounds the product, as it is in the sum. Otherwise equal terms wouldn't cancel.
  const auto scaled = [dy, weight = norm.weight + channel](int j) { return dy(j) * weight[j] + 0.0F; };
  const float each = 1 / static_cast<float>(team.columns);
  const float plain = team.sum(scaled) * each;
  const float weighted = team.sum([=](int j) { return scaled(j) * standard(j); }) * each;
  const auto gradient = [=](int j) { return group_gradient(scaled(j), standard(j), plain, weighted, scale); };
  T* dx = static_cast<T*>(norm.output) + start;
  const T* so_far = static_cast<const T*>(op.gradient_so_far()) + start;
  if (op.accumulate)
    return team.each([=](int j) { dx[j] = convert<T>(convert<float>(so_far[j]) + gradient(j)); });
  team.each([=](int j) { dx[j] = convert<T>(gradient(j)); });
}

}  // namespace

void normalize_rows(const GroupNorm& given) {
  with_floating_type(given.dtype, [&]<class T>() {
    for_each_row(given.samples * given.groups, given.group_channels,
                 [op = given](VectorTeam team, int64_t row) { normalize_row<T>(op, team, row); });
  });
}

void differentiate_rows(const GroupNormGradient& given, int64_t blocks, double* totals) {
  constexpr int64_t float_terms = 16;  // Then the parameters' sums move into float64.
  const int64_t samples = given.forward.samples;
  const int64_t width = given.wants_parameters() ? 2 * given.forward.channels() : 0;
  const int shares = share_count(blocks, 4 * samples * given.forward.channels() / blocks);
  const ShareArrays scratch(shares, width);
  with_floating_type(given.forward.dtype, [&]<class T>() {
    for_each_share(blocks, shares, [&](Share share) {
      vectorized([=, op = given, sums = width > 0 ? scratch[share.index] : nullptr] {
        for (int64_t block = share.begin; block < share.end; ++block) {
          const int64_t end = samples * (block + 1) / blocks;
          for (int64_t first = samples * block / blocks; first < end; first += float_terms) {
            std::fill_n(sums, width, 0.0F);
            for (int64_t row = first * op.forward.groups;
                 row < std::min(first + float_terms, end) * op.forward.groups; ++row)
              differentiate_row<T>(op, {op.forward.group_channels}, row, sums);
            for (int64_t i = 0; i < width; ++i) totals[block * width + i] += sums[i];
          }
        }
      });
    });
  });
}

}  // namespace wick::kernels
