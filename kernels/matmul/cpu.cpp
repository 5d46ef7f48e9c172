#include <wick/config.h>
#include <wick/kernels/matmul/gemm.h>
#include <wick/kernels/matmul/methods.h>
#include <wick/kernels/matmul/widen.h>

namespace wick::kernels {

void portable_matmul(const Matmul& p) {
  const Widened left(p.left.data, p.dtype, p.rows * p.depth);
  const Widened right(p.right.data, p.dtype, p.depth * p.columns);
  const Matrix a = p.left.transposed ? Matrix{left.data(), 1, p.rows} : Matrix{left.data(), p.depth};
  const Matrix b = p.right.transposed ? Matrix{right.data(), 1, p.depth} : Matrix{right.data(), p.columns};
  compute_widened(p.result, p.result_dtype, p.rows * p.columns, p.accumulate, [&](float* sums) {
    gemm({p.rows, p.columns, p.depth, a, b, sums, p.columns, p.accumulate});
  });
}

void Matmul::cpu() const {
  if (rows == 0 || columns == 0) return;
  if (depth == 0) {
    if (!accumulate) zero_bytes(result, Device::cpu, rows * columns * size_of(result_dtype));
    return;
  }
  if constexpr (WICK_HAS_ONEDNN) {
    if (onednn_computes(dtype)) return onednn_matmul(*this);
  }
  portable_matmul(*this);
}

}  // namespace wick::kernels
