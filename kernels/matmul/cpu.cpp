#include <wick/config.h>
#include <wick/kernels/matmul/gemm.h>
#include <wick/kernels/matmul/matmul.h>
#include <wick/kernels/matmul/onednn.h>
#include <wick/kernels/matmul/widen.h>

namespace wick::kernels {

void Matmul::cpu() const {
  if (rows == 0 || columns == 0) return;
  if (depth == 0) {
    if (!accumulate) zero_bytes(result, Device::cpu, rows * columns * size_of(result_dtype));
    return;
  }
  if constexpr (WICK_HAS_ONEDNN) {
    if (dtype != DType::float32 && onednn_computes(dtype)) return onednn_matmul(*this);
  }
  const Widened a(left.data, dtype, rows * depth);
  const Widened b(right.data, dtype, depth * columns);
  compute_widened(result, result_dtype, rows * columns, accumulate, [&](float* sums) {
    gemm({rows, columns, depth, left.transposed ? Matrix{a.data(), 1, rows} : Matrix{a.data(), depth},
          right.transposed ? Matrix{b.data(), 1, depth} : Matrix{b.data(), columns}, sums, columns,
          accumulate});
  });
}

}  // namespace wick::kernels
