#include <array>
#include <vector>

#include <wick/kernels/channels/pixels.h>
#include <wick/kernels/copy/copy.h>
#include <wick/kernels/loops/share_arrays.h>
#include <wick/kernels/matmul/few_rows.h>
#include <wick/kernels/matmul/gemm.h>
#include <wick/kernels/matmul/matmul.h>
#include <wick/kernels/runtime/parallel.h>

namespace wick::kernels {
namespace {

/// Writes, or adds, the whole batch's products to float32 sums.
void multiply_batch(const Matmul& op, float* sums) {
  const bool widens_bias = op.bias != nullptr && op.result_dtype != DType::float32;
  const Buffer wide_bias(widens_bias ? op.columns * sizeof(float) : 0, Device::cpu);
  if (widens_bias) to_floats(op.result_dtype, op.bias, wide_bias.data<float>(), op.columns);
  const auto product = [&](int64_t index) {
    const auto matrix = [&](const Factor& factor, int64_t rows, int64_t columns) {
      const void* data =
          static_cast<const char*>(factor.data) + index * factor.batch_stride * size_of(op.dtype);
      return factor.transposed ? Matrix{data, 1, rows, op.dtype} : Matrix{data, columns, 1, op.dtype};
    };
    return Gemm{op.rows,
                op.columns,
                op.depth,
                matrix(op.left, op.rows, op.depth),
                matrix(op.right, op.depth, op.columns),
                sums + index * op.rows * op.columns,
                op.columns,
                op.accumulate,
                op.dtype,
                nullptr,
                static_cast<const float*>(widens_bias ? wide_bias.data() : op.bias)};
  };
  if (op.batch == 1 && has_few_rows(product(0))) return multiply_few_rows(product(0));
  // Threads take whole products where there are enough, which saves them a meeting after each.
  if (op.batch == 1 || op.batch < num_threads()) {
    for (int64_t index = 0; index < op.batch; ++index) gemm(product(index));
    return;
  }
  const int shares = share_count(op.batch, ceil_div(op.rows * op.columns * op.depth, 16));
  const ShareArrays scratch(shares, kGemmScratch);
  for_each_share(op.batch, shares, [&](Share share) {
    Prefetcher idle;
    for (int64_t index = share.begin; index < share.end; ++index)
      gemm(product(index), scratch[share.index], idle);
  });
}

}  // namespace

Copy copy_of_bias(const Matmul& product) {
  const std::array<std::vector<int64_t>, 2> strides{{{product.columns, 1}, {0, 1}}};
  return {{{product.rows, product.columns}, strides},
          product.result_dtype,
          product.result_dtype,
          product.bias,
          product.result};
}

void Matmul::cpu() const {
  const int64_t count = batch * rows * columns;
  if (count == 0) return;
  if (depth == 0) {
    if (bias != nullptr) return copy_of_bias(*this).cpu();
    if (!accumulate) zero_bytes(result, Device::cpu, count * size_of(result_dtype));
    return;
  }
  if (result_dtype == DType::float32) return multiply_batch(*this, static_cast<float*>(result));
  const Buffer sums(count * sizeof(float), Device::cpu);
  const auto all = Copy::Indexer::dense(count);
  if (accumulate) Copy{all, result_dtype, DType::float32, result, sums.data()}.cpu();
  multiply_batch(*this, sums.data<float>());
  Copy{all, DType::float32, result_dtype, sums.data(), result}.cpu();
}

}  // namespace wick::kernels
