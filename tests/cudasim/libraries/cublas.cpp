#include <cublas_v2.h>

#include <algorithm>
#include <array>

#include <wick/tests/cudasim/libraries/cublas.h>
#include <wick/tests/cudasim/runtime/stream.h>

namespace cudasim {
namespace {

using Contexts = Handles<cublasContext>;

cublasContext& context_of(cublasHandle_t handle) {
  return Contexts::get(handle, CUBLAS_STATUS_NOT_INITIALIZED);
}

wick::DType dtype_of(cudaDataType type) {
  if (type == CUDA_R_32F) return wick::DType::float32;
  if (type == CUDA_R_16F) return wick::DType::float16;
  require(type == CUDA_R_16BF, CUBLAS_STATUS_NOT_SUPPORTED,
          "the simulator has only real types of 16 and 32 bits");
  require(machine().architecture.capability >= 80, CUBLAS_STATUS_NOT_SUPPORTED, "bfloat16 needs sm_80");
  return wick::DType::bfloat16;
}

}  // namespace

void check_types(cublasComputeType_t compute, cudaDataType a, cudaDataType b, cudaDataType c) {
  const bool plain = compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_PEDANTIC;
  require(plain || (compute == CUBLAS_COMPUTE_32F_FAST_TF32 && a == CUDA_R_32F), CUBLAS_STATUS_NOT_SUPPORTED,
          "the compute type must be 32F, or for float32 factors 32F_FAST_TF32");
  require(a == b && (c == a || c == CUDA_R_32F), CUBLAS_STATUS_NOT_SUPPORTED,
          "A and B must have one type, and C that type or float32");
}

// The two deprecated ways to ask for tensor cores allow float16, whose mantissa is TF32's.
Precision precision_of(cublasMath_t math_mode, cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  if (compute == CUBLAS_COMPUTE_32F_PEDANTIC) return Precision::full;
  const int mode = math_mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
  const bool may_round =
      compute == CUBLAS_COMPUTE_32F_FAST_TF32 || mode == CUBLAS_TF32_TENSOR_OP_MATH ||
      mode == CUBLAS_TENSOR_OP_MATH ||
      (algorithm >= CUBLAS_GEMM_DEFAULT_TENSOR_OP && algorithm <= CUBLAS_GEMM_ALGO15_TENSOR_OP);
  return may_round ? Precision::tf32 : Precision::full;
}

Operand matrix(const char* name, const void* data, cudaDataType type, cublasOperation_t operation,
               int64_t rows, int64_t columns, int64_t leading) {
  const bool plain = operation == CUBLAS_OP_N;
  if (leading < std::max<int64_t>(1, plain ? rows : columns))
    throw Refusal{CUBLAS_STATUS_INVALID_VALUE, fmt::format("the leading dimension of {} is too small", name)};
  if (reinterpret_cast<uintptr_t>(data) % (type == CUDA_R_32F ? 4 : 2) != 0)
    throw Refusal{CUBLAS_STATUS_NOT_SUPPORTED, fmt::format("misaligned address of {}", name)};
  return {name,
          const_cast<void*>(data),
          dtype_of(type),
          {1, 1, columns, rows},
          {0, 0, plain ? leading : 1, plain ? 1 : leading}};
}

bool is_misaligned(const Operand& a, const Operand& b, const Operand& c) {
  const auto fits = [](const Operand& each) {
    const int dense = each.strides[3] == 1 && each.strides[2] >= each.sizes[3] ? 3 : 2;
    const size_t bytes = size_of(each.dtype);
    return (reinterpret_cast<uintptr_t>(each.data) | each.sizes[dense] * bytes |
            each.strides[5 - dense] * bytes) %
               16 ==
           0;
  };
  return a.dtype != wick::DType::float32 && !(fits(a) && fits(b) && fits(c));
}

std::vector<float> product_of(const Operand& a, const Operand& b, Precision precision, int64_t first,
                              int64_t end) {
  const int64_t m = a.sizes[3];
  const int64_t n = b.sizes[2];
  std::vector<float> product(m * n);
  multiply_add(n, m, end - first, {b.read(precision).data() + first, b.sizes[3]},
               {a.read(precision).data() + first * m, m}, product.data(), m);
  return product;
}

}  // namespace cudasim

using namespace cudasim;

const char* cublasGetStatusString(cublasStatus_t status) { return explain(status); }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return answer<cublasStatus_t>([&] {
    refused_as(CUBLAS_STATUS_NOT_INITIALIZED, [] { refuse_if_unsafe_in_capture("cublasCreate"); });
    *handle = Contexts::create({});
  });
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return answer<cublasStatus_t>([&] {
    refused_as(CUBLAS_STATUS_INTERNAL_ERROR, [] { synchronize_device("cublasDestroy"); });
    Contexts::destroy(handle);
  });
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  // As documented, this also forgets the workspace.
  return answer<cublasStatus_t>([&] {
    cublasContext& context = context_of(handle);
    context = {context.device, context.math_mode, stream};
  });
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  return answer<cublasStatus_t>([&] {
    require(reinterpret_cast<uintptr_t>(workspace) % 256 == 0, CUBLAS_STATUS_INVALID_VALUE,
            "the workspace must be aligned to 256 bytes");
    context_of(handle).workspace = workspace;
    context_of(handle).workspace_bytes = bytes;
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return answer<cublasStatus_t>([&] { context_of(handle).math_mode = mode; });
}

// NOLINTBEGIN(readability-identifier-naming): the strides have the header's names.
cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transa,
                                          cublasOperation_t transb, int m, int n, int k, const void* alpha,
                                          const void* a, cudaDataType atype, int lda, long long strideA,
                                          const void* b, cudaDataType btype, int ldb, long long strideB,
                                          const void* beta, void* c, cudaDataType ctype, int ldc,
                                          long long strideC, int batch, cublasComputeType_t compute,
                                          cublasGemmAlgo_t algorithm) {
  return answer<cublasStatus_t>([&] {
    const cublasContext context = context_of(handle);
    require(context.device == current_device(), CUBLAS_STATUS_EXECUTION_FAILED,
            "the handle belongs to another device");
    require(m >= 0 && n >= 0 && k >= 0 && batch >= 0, CUBLAS_STATUS_INVALID_VALUE, "a size is negative");
    check_types(compute, atype, btype, ctype);
    require(batch <= 1 || strideC >= int64_t{ldc} * (n - 1) + m, CUBLAS_STATUS_INVALID_VALUE,
            "the matrices of C overlap");
    std::vector<std::array<Operand, 3>> products;
    for (int64_t index = 0; index < batch; ++index) {
      const auto at = [&](const void* first, cudaDataType type, int64_t stride) {
        return static_cast<const char*>(first) + index * stride * size_of(dtype_of(type));
      };
      products.push_back({matrix("A", at(a, atype, strideA), atype, transa, m, k, lda),
                          matrix("B", at(b, btype, strideB), btype, transb, k, n, ldb),
                          matrix("C", at(c, ctype, strideC), ctype, CUBLAS_OP_N, m, n, ldc)});
    }
    if (m == 0 || n == 0) return;
    machine().counters.misaligned_products += std::ranges::any_of(
        products, [](const auto& each) { return is_misaligned(each[0], each[1], each[2]); });
    const Precision precision = precision_of(context.math_mode, compute, algorithm);
    const auto run = [=, scale = *static_cast<const float*>(alpha), keep = *static_cast<const float*>(beta)] {
      use_workspace(context.workspace, context.workspace_bytes);
      for (const auto& [left, right, result] : products) {
        if (machine().zero_products) {
          result.write_zeros();
          continue;
        }
        result.write(product_of(left, right, precision, 0, k), scale, keep);
      }
      return true;
    };
    refused_as(CUBLAS_STATUS_EXECUTION_FAILED, [&] {
      enqueue_counted(stream_for_launch(context.stream), {"cublasGemmEx", run}, &Counters::library_calls);
    });
  });
}
// NOLINTEND(readability-identifier-naming)

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m,
                            int n, int k, const void* alpha, const void* a, cudaDataType atype, int lda,
                            const void* b, cudaDataType btype, int ldb, const void* beta, void* c,
                            cudaDataType ctype, int ldc, cublasComputeType_t compute,
                            cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, a, atype, lda, 0, b, btype, ldb,
                                    0, beta, c, ctype, ldc, 0, 1, compute, algorithm);
}
