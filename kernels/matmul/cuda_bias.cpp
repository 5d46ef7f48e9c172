// Products whose bias is added by cuBLASLt's epilogue.

#include <cublasLt.h>

#include <array>
#include <bit>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include <wick/kernels/matmul/cuda.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/lazy_library.h>

namespace wick::kernels {
namespace {

// cuBLAS depends on cuBLASLt, so the loader finds these through it, and in the matching version.
WICK_LAZY_CUDA(kCublasLibrary, cublasLtMatmul);
WICK_LAZY_CUDA(kCublasLibrary, cublasLtMatmulAlgoGetHeuristic);
WICK_LAZY_CUDA(kCublasLibrary, cublasLtMatmulDescCreate);
WICK_LAZY_CUDA(kCublasLibrary, cublasLtMatmulDescDestroy);
WICK_LAZY_CUDA(kCublasLibrary, cublasLtMatmulDescSetAttribute);
WICK_LAZY_CUDA(kCublasLibrary, cublasLtMatmulPreferenceCreate);
WICK_LAZY_CUDA(kCublasLibrary, cublasLtMatmulPreferenceDestroy);
WICK_LAZY_CUDA(kCublasLibrary, cublasLtMatmulPreferenceSetAttribute);
WICK_LAZY_CUDA(kCublasLibrary, cublasLtMatrixLayoutCreate);
WICK_LAZY_CUDA(kCublasLibrary, cublasLtMatrixLayoutDestroy);

template <class Object>
using Owned = std::unique_ptr<Object, cublasStatus_t (*)(Object*)>;

template <class Object, class Create, class Destroy, class... Arguments>
Owned<Object> create(const Create& make, const Destroy& destroy, Arguments... arguments) {
  Object* object = nullptr;
  check_cublas(make(&object, arguments...), "creating a descriptor for cuBLASLt");
  return {object, destroy};
}

/// A layout describes a matrix as it is stored, before its operation.
auto layout(cudaDataType type, cublasOperation_t operation, int rows, int columns, int leading) {
  if (operation == CUBLAS_OP_T) std::swap(rows, columns);
  return create<cublasLtMatrixLayoutOpaque_t>(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy, type,
                                              rows, columns, leading);
}

template <class Value>
void set(cublasLtMatmulDesc_t description, cublasLtMatmulDescAttributes_t attribute, Value value) {
  check_cublas(
      cublasLtMatmulDescSetAttribute(description, attribute, static_cast<const void*>(&value), sizeof(Value)),
      "cublasLtMatmulDescSetAttribute");
}

/// In bytes, up to the 256 that the heuristic assumes unless it is told.
uint32_t alignment_of(const void* address) {
  return 1U << std::countr_zero(reinterpret_cast<uintptr_t>(address) | 256U);
}

/// NVIDIA documents that a handle of cuBLAS is also one of cuBLASLt.
cublasLtHandle_t handle_of(const CublasLane& lane) { return reinterpret_cast<cublasLtHandle_t>(lane.handle); }

/// A product's descriptors, and the heuristic's choice for operands that are aligned as these are.
struct BiasPlan {
  BiasPlan(const Matmul& op, const CublasProduct& p, const CublasLane& lane)
      : description(create<cublasLtMatmulDescOpaque_t>(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy,
                                                       CUBLAS_COMPUTE_32F, CUDA_R_32F)),
        a(layout(p.factor_type, p.a_operation, p.m, p.k, p.lda)),
        b(layout(p.factor_type, p.b_operation, p.k, p.n, p.ldb)),
        result(layout(p.result_type, CUBLAS_OP_N, p.m, p.n, p.m)) {
    set<int32_t>(description.get(), CUBLASLT_MATMUL_DESC_TRANSA, p.a_operation);
    set<int32_t>(description.get(), CUBLASLT_MATMUL_DESC_TRANSB, p.b_operation);
    set<uint32_t>(description.get(), CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(description.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, op.bias);  // The heuristic reads its alignment.

    const auto preference = create<cublasLtMatmulPreferenceOpaque_t>(cublasLtMatmulPreferenceCreate,
                                                                     cublasLtMatmulPreferenceDestroy);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      check_cublas(cublasLtMatmulPreferenceSetAttribute(preference.get(), attribute, &value, sizeof(value)),
                   "cublasLtMatmulPreferenceSetAttribute");
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{lane.workspace_bytes});
    // The other schemes add up the parts of a split sum in the result's type.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(op.right.data));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(op.left.data));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(op.result));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(op.result));

    // Any refusal counts as having no algorithm. A side of 1 is known to be called an invalid value.
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle_of(lane), description.get(), a.get(), b.get(), result.get(),
                                       result.get(), preference.get(), 1, &best, &found);
    if (status == CUBLAS_STATUS_SUCCESS && found > 0 && best.state == CUBLAS_STATUS_SUCCESS)
      algorithm = best.algo;
  }

  Owned<cublasLtMatmulDescOpaque_t> description;
  Owned<cublasLtMatrixLayoutOpaque_t> a, b, result;
  std::optional<cublasLtMatmulAlgo_t> algorithm;
};

const BiasPlan& plan_for(const Matmul& op, const CublasProduct& product, const CublasLane& lane) {
  constexpr size_t most_plans = 256;
  using Key = std::pair<CublasProduct, std::array<uint32_t, 4>>;
  const Key key{product,
                {alignment_of(op.right.data), alignment_of(op.left.data), alignment_of(op.result),
                 alignment_of(op.bias)}};
  auto& plans = context().state<std::map<Key, BiasPlan>>();
  // Queued and captured work no longer needs its descriptors, and the heuristic will choose the same again.
  if (plans.size() == most_plans && !plans.contains(key)) plans.clear();
  return plans.try_emplace(key, op, product, lane).first->second;
}

}  // namespace

bool try_bias_epilogue(const Matmul& op, const CublasProduct& product, const CublasLane& lane) {
  const BiasPlan& plan = plan_for(op, product, lane);
  if (!plan.algorithm) return false;
  set(plan.description.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, op.bias);
  const float alpha = 1;
  const float beta = 0;
  const cublasStatus_t status =
      cublasLtMatmul(handle_of(lane), plan.description.get(), &alpha, op.right.data, plan.a.get(),
                     op.left.data, plan.b.get(), &beta, op.result, plan.result.get(), op.result,
                     plan.result.get(), &*plan.algorithm, lane.workspace, lane.workspace_bytes, lane.stream);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;  // It may still refuse the heuristic's choice.
  check_cublas(status, "cublasLtMatmul");
  return true;
}

}  // namespace wick::kernels
