#pragma once

// What the stand-ins for cuBLAS and cuBLASLt share.

#include <cublas_v2.h>

#include <vector>

#include <wick/tests/cudasim/libraries/arithmetic.h>
#include <wick/tests/cudasim/machine/machine.h>

struct cublasContext {
  int device = cudasim::current_device();
  cublasMath_t math_mode = CUBLAS_DEFAULT_MATH;
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
};

namespace cudasim {

/// Refuses types of A, B and C that can't be combined.
void check_types(cublasComputeType_t compute, cudaDataType a, cudaDataType b, cudaDataType c);

/// The lowest precision that cuBLAS may choose.
Precision precision_of(cublasMath_t math_mode, cublasComputeType_t compute, cublasGemmAlgo_t algorithm);

/// A column-major matrix that has `rows` and `columns` once `operation` is applied. It is read column
/// after column.
Operand matrix(const char* name, const void* data, cudaDataType type, cublasOperation_t operation,
               int64_t rows, int64_t columns, int64_t leading);

/// Whether a product of such matrices has 16-bit factors, and misses one of the conditions that cuBLAS's
/// manual gives for the best use of tensor cores.
bool is_misaligned(const Operand& a, const Operand& b, const Operand& c);

/// The product of two such matrices, summed over the terms from `first` up to `end`.
std::vector<float> product_of(const Operand& a, const Operand& b, Precision precision, int64_t first,
                              int64_t end);

}  // namespace cudasim
