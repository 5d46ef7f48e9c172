#pragma once

#include <wick/core/tensor.h>

namespace wick {

/// The dtype that PyTorch gives a mix of two.
constexpr DType promote(DType a, DType b) {
  if (a == b) return a;
  if (is_floating(a) != is_floating(b)) return is_floating(a) ? a : b;
  return is_floating(a) ? DType::float32 : DType::int64;
}

/// The same for two tensors, of which a scalar only decides whether the result is floating.
inline DType promote(const Tensor& a, const Tensor& b) {
  if ((a.dim() == 0) != (b.dim() == 0) && is_floating(a.dtype()) == is_floating(b.dtype())) {
    return a.dim() == 0 ? b.dtype() : a.dtype();
  }
  return promote(a.dtype(), b.dtype());
}

}  // namespace wick
