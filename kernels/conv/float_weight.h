#pragma once

#include <wick/kernels/channels/pixels.h>
#include <wick/kernels/conv/sizes.h>
#include <wick/kernels/matmul/matrix.h>

namespace wick::kernels {

/// A weight as a float32 matrix with a row for each filter or, if `transposed`, a column for each. A null
/// weight gives none.
class FloatWeight {
 public:
  FloatWeight(const ConvShape& s, const void* weight, bool transposed) {
    if (weight == nullptr) return;
    const size_t bytes = weight_size(s) * sizeof(float);
    if (s.dtype != DType::float32) widened_ = Buffer(bytes, Device::cpu);
    data_ = StoredSource(s.dtype, weight, filter_size(s)).view({0, s.out_channels}, widened_.data<float>());
    if (!transposed) return;
    turned_ = Buffer(bytes, Device::cpu);
    copy_matrix(filter_size(s), s.out_channels, {data_, 1, filter_size(s)}, turned_.data<float>(),
                s.out_channels);
    data_ = turned_.data<float>();
  }

  const float* data() const { return data_; }

 private:
  Buffer widened_, turned_;
  const float* data_ = nullptr;
};

}  // namespace wick::kernels
