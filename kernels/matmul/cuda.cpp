#include <cublas_v2.h>

#include <algorithm>
#include <array>
#include <climits>
#include <memory>
#include <optional>

#include <wick/kernels/copy/copy.h>
#include <wick/kernels/loops/packs.h>
#include <wick/kernels/matmul/cuda.h>
#include <wick/kernels/matmul/padded.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/handle_pool.h>
#include <wick/kernels/runtime/lazy_library.h>
#include <wick/kernels/runtime/second_stream.h>

namespace wick::kernels {
namespace {

// For C++ the header overloads these two, so their types must be spelled out.
using GemmEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                              const void*, const void*, cudaDataType, int, const void*, cudaDataType, int,
                              const void*, void*, cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);
using GemmStridedBatchedEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                            int, const void*, const void*, cudaDataType, int, long long,
                                            const void*, cudaDataType, int, long long, const void*, void*,
                                            cudaDataType, int, long long, int, cublasComputeType_t,
                                            cublasGemmAlgo_t);
static_assert(requires(GemmEx* plain, GemmStridedBatchedEx* batched) {
  plain = ::cublasGemmEx;
  batched = ::cublasGemmStridedBatchedEx;
});
WICK_LAZY_CUDA_OF_TYPE(kCublasLibrary, cublasGemmEx, GemmEx);
WICK_LAZY_CUDA_OF_TYPE(kCublasLibrary, cublasGemmStridedBatchedEx, GemmStridedBatchedEx);
WICK_LAZY_CUDA(kCublasLibrary, cublasCreate);
WICK_LAZY_CUDA(kCublasLibrary, cublasGetStatusString);
WICK_LAZY_CUDA(kCublasLibrary, cublasSetMathMode);
WICK_LAZY_CUDA(kCublasLibrary, cublasSetStream);
WICK_LAZY_CUDA(kCublasLibrary, cublasSetWorkspace);

/// A lane's handle. With a workspace of ours cuBLAS never allocates, so its calls can be captured.
class Cublas {
 public:
  CublasLane on(const Stream& stream) {
    if (stream.handle() != stream_) {
      check_cublas(cublasSetStream(handle_.get(), stream.handle()), "cublasSetStream");
      check_cublas(cublasSetWorkspace(handle_.get(), workspace_.data(), workspace_bytes_),
                   "cublasSetWorkspace");
      stream_ = stream.handle();
    }
    return {handle_.get(), stream.handle(), workspace_.data(), workspace_bytes_};
  }

 private:
  static cublasHandle_t create() {
    cublasHandle_t handle = nullptr;
    check_cublas(cublasCreate(&handle), "cublasCreate");
    // Otherwise the parts of a split sum may be added up in 16 bits.
    check_cublas(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
                 "cublasSetMathMode");
    return handle;
  }

  size_t workspace_bytes_ = size_t{gpu_info().capability >= 90 ? 32U : 4U} << 20;  // As NVIDIA recommends.
  Buffer workspace_{workspace_bytes_, Device::cuda};
  std::shared_ptr<cublasContext> handle_ = borrow_handle<cublasContext>(create);
  std::optional<cudaStream_t> stream_;  // Null is a stream too.
};

CublasLane lane_on(const Stream& stream) {
  auto& own = context().state<std::array<std::optional<Cublas>, kLanes>>()[second_stream().lane()];
  if (!own) own = Cublas();
  return own->on(stream);
}

cudaDataType type_of(DType dtype) {
  switch (dtype) {
    case DType::float32: return CUDA_R_32F;
    case DType::float16: return CUDA_R_16F;
    case DType::bfloat16: return CUDA_R_16BF;
    case DType::int64:
    case DType::uint8:
    case DType::boolean: break;
  }
  fail("matmul takes only floating tensors, but this is {}", dtype);
}

/// To cuBLAS, which is column-major, each matrix is its transpose: it computes rightᵀ × leftᵀ.
CublasProduct column_major(const Matmul& op) {
  const auto operation = [](Factor factor) { return factor.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const auto m = static_cast<int>(op.columns);
  const auto n = static_cast<int>(op.rows);
  const auto k = static_cast<int>(op.depth);
  return {operation(op.right),
          operation(op.left),
          m,
          n,
          k,
          op.right.transposed ? k : m,
          op.left.transposed ? n : k,
          type_of(op.dtype),
          type_of(op.result_dtype)};
}

}  // namespace

void check_cublas(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS) fail("{} failed: {}", call, cublasGetStatusString(status));
}

void Matmul::cuda(const Stream& stream) const {
  if (batch == 0 || rows == 0 || columns == 0) return;
  if (depth == 0) {
    if (bias != nullptr) return copy_of_bias(*this).cuda(stream);
    if (!accumulate) zero_bytes(result, Device::cuda, batch * rows * columns * size_of(result_dtype));
    return;
  }
  check(std::max({batch, rows, columns, depth}) <= INT_MAX,
        "matmul: cuBLAS takes sizes up to {}, but the product is {} of [{}, {}] by [{}, {}]", INT_MAX, batch,
        rows, depth, depth, columns);
  check(dtype != DType::bfloat16 || gpu_info().capability >= 80,
        "matmul: bfloat16 needs a GPU of sm_80 or later, but this one is sm_{}; use float16",
        gpu_info().capability);
  const auto most_bytes = static_cast<int64_t>(gpu_info().memory_bytes / 64);
  is_worth_padding(*this) ? multiply_padded(*this, most_bytes, stream) : multiply_unpadded(*this, stream);
}

void multiply_unpadded(const Matmul& op, const Stream& stream) {
  // cuBLASLt has been reported to choose kernels that read 16 bytes of a bias at once, wherever it lies.
  if (!aligned(op.bias)) {
    const Buffer bias(op.columns * size_of(op.result_dtype), Device::cuda);
    Copy{Copy::Indexer::dense(op.columns), op.result_dtype, op.result_dtype, op.bias, bias.data()}.cuda(
        stream);
    Matmul moved = op;
    moved.bias = bias.data();
    return multiply_unpadded(moved, stream);
  }
  const CublasLane lane = lane_on(stream);
  const CublasProduct p = column_major(op);
  if (op.bias != nullptr) {
    if (try_bias_epilogue(op, p, lane)) return;
    // The bias has the result's type, and cuBLAS adds to a result in fp32, so this too rounds only once.
    copy_of_bias(op).cuda(stream);
  }
  const float alpha = 1;
  const float beta = op.accumulate || op.bias != nullptr ? 1 : 0;
  if (op.batch == 1) {
    return check_cublas(
        cublasGemmEx(lane.handle, p.a_operation, p.b_operation, p.m, p.n, p.k, &alpha, op.right.data,
                     p.factor_type, p.lda, op.left.data, p.factor_type, p.ldb, &beta, op.result,
                     p.result_type, p.m, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
        "cublasGemmEx");
  }
  check_cublas(cublasGemmStridedBatchedEx(
                   lane.handle, p.a_operation, p.b_operation, p.m, p.n, p.k, &alpha, op.right.data,
                   p.factor_type, p.lda, op.right.batch_stride, op.left.data, p.factor_type, p.ldb,
                   op.left.batch_stride, &beta, op.result, p.result_type, p.m, op.rows * op.columns,
                   static_cast<int>(op.batch), CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
               "cublasGemmStridedBatchedEx");
}

}  // namespace wick::kernels
