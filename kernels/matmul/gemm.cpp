#include <wick/kernels/matmul/gemm.h>
#include <wick/kernels/runtime/parallel.h>

namespace wick::kernels {

void gemm(const Gemm& product) {
  parallel_for(product.rows, product.columns * product.depth, [p = product](Share share) {
    for (int64_t row = share.begin; row < share.end; ++row) {
      float* result = p.result + row * p.result_stride;
      if (!p.accumulate) std::fill_n(result, p.columns, 0.0F);
      for (int64_t k = 0; k < p.depth; ++k) {
        const float left = *p.left.at(row, k);
        for (int64_t column = 0; column < p.columns; ++column)
          result[column] += left * *p.right.at(k, column);
      }
    }
  });
}

}  // namespace wick::kernels
