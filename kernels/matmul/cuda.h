#pragma once

// What the calls of cuBLAS and of cuBLASLt share.

#include <cublas_v2.h>

#include <compare>
#include <cstddef>

#include <wick/kernels/matmul/matmul.h>

namespace wick::kernels {

void check_cublas(cublasStatus_t status, const char* call);

/// The calling thread's handle and workspace for one of its streams.
struct CublasLane {
  cublasHandle_t handle;
  cudaStream_t stream;
  void* workspace;
  size_t workspace_bytes;
};

/// A Matmul in cuBLAS's terms. A is the right factor, and B the left one.
struct CublasProduct {
  cublasOperation_t a_operation, b_operation;
  int m, n, k, lda, ldb;
  cudaDataType factor_type, result_type;

  auto operator<=>(const CublasProduct&) const = default;
};

/// Queues a product that isn't empty on its operands as they are, however they are aligned.
void multiply_unpadded(const Matmul& op, const Stream& stream);

/// Queues a product with its bias as one call of cuBLASLt, if that has an algorithm. Returns whether it did.
/// The bias must be aligned to 16 bytes.
bool try_bias_epilogue(const Matmul& op, const CublasProduct& product, const CublasLane& lane);

}  // namespace wick::kernels
