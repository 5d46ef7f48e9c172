#pragma once

// Operands and results for the tests of sums of products: convolutions and matrix products.

#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include <wick/kernels/runtime/element.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/tests/support/catch.h>

namespace wick::test {

/// Random elements on a device, `offset` elements into their buffer and with a guard after them.
class Array {
 public:
  Array(Device device, DType dtype, int64_t count, int offset, std::mt19937& random)
      : device_(device), dtype_(dtype), offset_(offset), values_(offset + count + kGuard) {
    std::uniform_real_distribution<float> uniform(-1, 1);
    for (double& value : values_) value = uniform(random);
    buffer_ = Buffer(values_.size() * size_of(dtype), device);
    upload();
  }

  template <class T = void>
  T* data() const {
    return reinterpret_cast<T*>(buffer_.data<char>() + offset_ * size_of(dtype_));
  }

  /// The values that were put there, after rounding.
  const double* values() const { return values_.data() + offset_; }
  int64_t size() const { return std::ssize(values_) - offset_ - kGuard; }

  /// What a result starts from: its values if it is added to, or else zeros, while it holds NaN.
  std::vector<double> start(bool accumulate) {
    if (accumulate) return {values(), values() + size()};
    std::fill_n(values_.begin() + offset_, size(), std::numeric_limits<double>::quiet_NaN());
    upload();
    return std::vector<double>(size());
  }

  /// Requires sums of `terms` products, each within its own rounding plus `precision` of a typical sum, and
  /// nothing changed around them.
  void require_sums(const std::vector<double>& expected, int64_t terms, double precision) const {
    const double rounding = dtype_ == DType::float32 ? 0x1p-24 : dtype_ == DType::float16 ? 0x1p-11 : 0x1p-8;
    const double slack = precision * std::sqrt(static_cast<double>(terms) + 1);
    const std::vector<double> actual = download();
    int64_t wrong = -1;
    for (int64_t i = 0; i < std::ssize(actual) && wrong < 0; ++i) {
      const bool inside = i >= offset_ && i < offset_ + size();
      const double right = inside ? expected[i - offset_] : values_[i];
      if (std::abs(actual[i] - right) <= (inside ? rounding * std::abs(right) + slack : 0)) continue;
      UNSCOPED_INFO("element " << i - offset_ << " of " << size() << " is " << actual[i] << ", not "
                               << right);
      wrong = i;
    }
    REQUIRE(wrong == -1);
  }

  std::vector<double> download() const {
    return with_floating_type(dtype_, [&]<class T>() {
      std::vector<T> stored(values_.size());
      copy_bytes(stored.data(), Device::cpu, buffer_.data(), device_, stored.size() * sizeof(T));
      std::vector<double> result;
      result.reserve(stored.size());
      for (const T value : stored) result.push_back(convert<float>(value));
      return result;
    });
  }

 private:
  static constexpr int kGuard = 16;

  void upload() {
    with_floating_type(dtype_, [&]<class T>() {
      std::vector<T> stored;
      for (double& value : values_) {
        stored.push_back(convert<T>(static_cast<float>(value)));
        value = convert<float>(stored.back());
      }
      copy_bytes(buffer_.data(), device_, stored.data(), Device::cpu, stored.size() * sizeof(T));
    });
  }

  Device device_;
  DType dtype_;
  int offset_;
  std::vector<double> values_;
  Buffer buffer_;
};

/// Sets the number of threads until the end of a scope.
class Threads {
 public:
  explicit Threads(int count) { set_num_threads(count); }
  ~Threads() { set_num_threads(before_); }
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;

 private:
  int before_ = num_threads();
};

}  // namespace wick::test
