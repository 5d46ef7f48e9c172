#pragma once

// Matrix products on the CPU, for matmul and for the convolutions that reduce to them.

#include <memory>

#include <wick/kernels/loops/prefetcher.h>
#include <wick/kernels/matmul/matrix.h>
#include <wick/kernels/runtime/memory.h>

namespace wick::kernels {

/// The size of the fewest equal blocks that cover `total`, in steps of `step`, which should divide `most`.
constexpr int64_t even_block(int64_t total, int64_t most, int64_t step) {
  return round_up(ceil_div(total, ceil_div(total, most)), step);
}

/// A right factor in the form that products read, for many of them to share.
class PackedFactor {
 public:
  /// Packs `count` [depth, columns] matrices, which lie `step` elements apart, on all threads. Constants
  /// are packed only once.
  PackedFactor(int64_t depth, int64_t columns, Matrix first, DType precision, int count = 1,
               int64_t step = 0);

  const float* operator[](int index) const { return buffer_->data<float>() + index * size_; }

 private:
  int64_t size_ = 0;
  std::shared_ptr<const Buffer> buffer_;
};

/// result[rows, columns] = left[rows, depth] × right[depth, columns], for a depth above 0.
struct Gemm {
  int64_t rows, columns, depth;
  Matrix left, right;
  float* result;
  int64_t result_stride;    ///< From row to row.
  bool accumulate = false;  ///< Add to the result. Otherwise it is never read.
  /// With bfloat16 the factors may be rounded to it, for the CPU's dot-product instruction.
  DType precision = DType::float32;
  const float* packed = nullptr;  ///< From a PackedFactor, in place of `right`. Only for one thread.
  const float* bias = nullptr;    ///< Added to each row. Never with `accumulate`.
};

/// Computes any product, on all threads.
void gemm(const Gemm& product);

/// Computes a product on the calling thread, given kGemmScratch floats. Its left factor should be in the
/// cache.
void gemm(const Gemm& product, float* scratch, Prefetcher& prefetcher);
constexpr int64_t kGemmScratch = int64_t{3} * 256 * 256;

}  // namespace wick::kernels
