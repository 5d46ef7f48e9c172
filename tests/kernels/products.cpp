#include <fmt/core.h>

#include <cmath>
#include <limits>

#include <wick/kernels/conv/sizes.h>
#include <wick/kernels/runtime/element.h>
#include <wick/tests/kernels/products.h>

namespace wick::test {

Array::Array(Device device, DType dtype, int64_t count, int offset, std::mt19937& random)
    : device_(device),
      dtype_(dtype),
      offset_(offset),
      values_(offset + count + kGuard),
      buffer_(values_.size() * size_of(dtype), device) {
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (double& value : values_) value = uniform(random);
  upload();
}

void Array::rescale(double scale, double shift) {
  for (double& value : values_) value = value * scale + shift;
  upload();
}

void Array::start(bool accumulate) {
  accumulates_ = accumulate;
  if (!accumulate) std::fill_n(values_.begin() + offset_, size(), std::numeric_limits<double>::quiet_NaN());
  upload();
}

Verdict Array::holds(const std::vector<double>& sums, int64_t terms, double precision) const {
  const double rounding = dtype_ == DType::float32 ? 0x1p-24 : dtype_ == DType::float16 ? 0x1p-11 : 0x1p-8;
  const double slack = precision * std::sqrt(static_cast<double>(terms) + 1);
  const std::vector<double> actual = download();
  for (int64_t i = 0; i < std::ssize(actual); ++i) {
    const bool inside = i >= offset_ && i < offset_ + size();
    const double right = inside ? sums[i - offset_] + (accumulates_ ? values_[i] : 0) : values_[i];
    if (std::abs(actual[i] - right) <= (inside ? rounding * std::abs(right) + slack : 0)) continue;
    return {fmt::format("element {} of {} is {}, not {}", i - offset_, size(), actual[i], right)};
  }
  return {};
}

std::vector<double> Array::download() const {
  return with_floating_type(dtype_, [&]<class T>() {
    std::vector<T> stored(values_.size());
    copy_bytes(stored.data(), Device::cpu, buffer_.data(), device_, stored.size() * sizeof(T));
    std::vector<double> result;
    result.reserve(stored.size());
    for (const T value : stored) result.push_back(convert<float>(value));
    return result;
  });
}

std::vector<double> Array::elements() const {
  const std::vector<double> all = download();
  return {all.begin() + offset_, all.end() - kGuard};
}

void Array::upload() {
  with_floating_type(dtype_, [&]<class T>() {
    std::vector<T> stored;
    for (double& value : values_) {
      stored.push_back(convert<T>(static_cast<float>(value)));
      value = convert<float>(stored.back());
    }
    copy_bytes(buffer_.data(), device_, stored.data(), Device::cpu, stored.size() * sizeof(T));
  });
}

ConvSums true_sums(const kernels::ConvShape& s, const double* input, const double* weight,
                   const double* output_gradient) {
  ConvSums sums{std::vector<double>(output_size(s)), std::vector<double>(input_size(s)),
                std::vector<double>(weight_size(s)), std::vector<double>(s.out_channels)};
  const int64_t channels = s.in_channels / s.groups;
  int64_t output = 0;
  for (int64_t pixel = 0; pixel < output_pixels(s); ++pixel) {
    const auto x = static_cast<int>(pixel % s.columns.output());
    const auto y = static_cast<int>(pixel / s.columns.output() % s.rows.output());
    const int64_t image = pixel / s.columns.output() / s.rows.output();
    for (int filter = 0; filter < s.out_channels; ++filter, ++output) {
      sums.bias_gradient[filter] += output_gradient[output];
      for (int tap = 0; tap < s.rows.size * s.columns.size; ++tap) {
        const int row = s.rows.source(y, tap / s.columns.size);
        const int column = s.columns.source(x, tap % s.columns.size);
        if (!s.rows.inside(row) || !s.columns.inside(column)) continue;
        const int64_t i = ((image * s.rows.input + row) * s.columns.input + column) * s.in_channels +
                          filter / (s.out_channels / s.groups) * channels;
        const int64_t w = filter * filter_size(s) + tap * channels;
        for (int64_t c = 0; c < channels; ++c) {
          sums.output[output] += input[i + c] * weight[w + c];
          sums.input_gradient[i + c] += output_gradient[output] * weight[w + c];
          sums.weight_gradient[w + c] += output_gradient[output] * input[i + c];
        }
      }
    }
  }
  return sums;
}

std::vector<double> true_sums(const kernels::Matmul& p, const double* left, const double* right) {
  std::vector<double> sums(p.rows * p.columns);
  for (int64_t i = 0; i < p.rows; ++i) {
    for (int64_t j = 0; j < p.columns; ++j) {
      for (int64_t k = 0; k < p.depth; ++k) {
        sums[i * p.columns + j] += left[p.left.transposed ? k * p.rows + i : i * p.depth + k] *
                                   right[p.right.transposed ? j * p.depth + k : k * p.columns + j];
      }
    }
  }
  return sums;
}

}  // namespace wick::test
