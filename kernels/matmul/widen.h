#pragma once

// For CPU code that computes in fp32 whatever its operands' dtype.

#include <cstdint>

#include <wick/kernels/elementwise/elementwise.h>
#include <wick/kernels/runtime/memory.h>

namespace wick::kernels {

/// A dense array's elements as floats: the array itself, or else a copy.
class Widened {
 public:
  Widened(const void* data, DType dtype, int64_t count) : data_(static_cast<const float*>(data)) {
    if (dtype == DType::float32) return;
    copy_ = Buffer(count * sizeof(float), Device::cpu);
    data_ = copy_.data<float>();
    Copy{Walk::dense(count), dtype, DType::float32, data, copy_.data()}.cpu();
  }

  const float* data() const { return data_; }

 private:
  Buffer copy_;
  const float* data_;
};

/// Has `compute(float*)` produce a dense array of any floating dtype. With `update`, it sees the old values.
template <class Compute>
void compute_widened(void* data, DType dtype, int64_t count, bool update, const Compute& compute) {
  if (dtype == DType::float32) return compute(static_cast<float*>(data));
  const Buffer wide(count * sizeof(float), Device::cpu);
  if (update) Copy{Walk::dense(count), dtype, DType::float32, data, wide.data()}.cpu();
  compute(wide.data<float>());
  Copy{Walk::dense(count), DType::float32, dtype, wide.data(), data}.cpu();
}

}  // namespace wick::kernels
