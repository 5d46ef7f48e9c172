#pragma once

// For CPU code that computes in fp32 whatever its operands' dtype.

#include <cstdint>

#include <wick/kernels/runtime/element.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/kernels/runtime/parallel.h>

namespace wick::kernels {

template <class To, class From>
void convert_all(To* to, const From* from, int64_t count) {
  parallel_for(count, 1, [=](Share share) {
    for (int64_t i = share.begin; i < share.end; ++i) to[i] = convert<To>(from[i]);
  });
}

/// A dense array's elements as floats: the array itself, or else a copy.
class Widened {
 public:
  Widened(const void* data, DType dtype, int64_t count) : data_(static_cast<const float*>(data)) {
    if (dtype == DType::float32) return;
    copy_ = Buffer(count * sizeof(float), Device::cpu);
    data_ = copy_.data<float>();
    with_floating_type(
        dtype, [&]<class T>() { convert_all(copy_.data<float>(), static_cast<const T*>(data), count); });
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
  with_floating_type(dtype, [&]<class T>() {
    if (update) convert_all(wide.data<float>(), static_cast<const T*>(data), count);
    compute(wide.data<float>());
    convert_all(static_cast<T*>(data), wide.data<float>(), count);
  });
}

}  // namespace wick::kernels
