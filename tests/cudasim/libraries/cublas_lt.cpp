// cuBLASLt's product with a bias. The heuristic chooses the most demanding algorithm that its preferences
// allow, and refuses what the real library has been reported to refuse.

#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include <wick/kernels/runtime/element.h>
#include <wick/tests/cudasim/libraries/cublas.h>
#include <wick/tests/cudasim/runtime/stream.h>

namespace cudasim {
namespace {

struct Layout {
  cudaDataType type;
  int64_t rows, columns, leading;

  bool operator==(const Layout&) const = default;
};

struct Description {
  cublasComputeType_t compute;
  int32_t a_operation = CUBLAS_OP_N, b_operation = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct Preference {
  uint64_t workspace_bytes = 0;
  uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<uint32_t, 4> alignments{256, 256, 256, 256};  ///< Of A, B, C and D.
};

/// What a cublasLtMatmulAlgo_t holds.
struct Algorithm {
  uint64_t problem;  ///< The fingerprint of the product for which it was chosen.
  Preference needs;
  uint32_t bias_alignment;
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

template <class Object, class Handle>
Object& object_of(Handle handle) {
  return Handles<Object>::get(reinterpret_cast<Object*>(handle), CUBLAS_STATUS_INVALID_VALUE);
}

template <class Object, class Handle>
void create(Handle* handle, const Object& object) {
  *handle = reinterpret_cast<Handle>(Handles<Object>::create(object));
}

template <class Object, class Handle>
cublasStatus_t destroy(Handle handle) {
  return answer<cublasStatus_t>([&] { Handles<Object>::destroy(&object_of<Object>(handle)); });
}

template <class Value>
void assign(Value& attribute, const void* value, size_t bytes) {
  require(value != nullptr && bytes == sizeof(Value), CUBLAS_STATUS_INVALID_VALUE,
          "the attribute has another size");
  std::memcpy(static_cast<void*>(&attribute), value, bytes);
}

uint32_t alignment_of(const void* address) {
  uint32_t bytes = 256;
  while (reinterpret_cast<uintptr_t>(address) % bytes != 0) bytes /= 2;
  return bytes;
}

/// The descriptors of a call, checked against each other.
struct Problem {
  Problem(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
          const std::array<cublasLtMatrixLayout_t, 4>& layouts)
      : description(object_of<Description>(operation)),
        a(object_of<Layout>(layouts[0])),
        b(object_of<Layout>(layouts[1])),
        d(object_of<Layout>(layouts[3])),
        depth(description.a_operation == CUBLAS_OP_N ? a.columns : a.rows) {
    // A handle of cuBLAS is the only kind that the simulator makes.
    const auto& context =
        Handles<cublasContext>::get(reinterpret_cast<cublasHandle_t>(handle), CUBLAS_STATUS_NOT_INITIALIZED);
    require(context.device == current_device(), CUBLAS_STATUS_EXECUTION_FAILED,
            "the handle belongs to another device");
    check_types(description.compute, a.type, b.type, d.type);
    const auto has_sizes = [](const Layout& layout, int32_t transposition, int64_t rows, int64_t columns) {
      return transposition == CUBLAS_OP_N ? layout.rows == rows && layout.columns == columns
                                          : layout.rows == columns && layout.columns == rows;
    };
    // These are faults, since a caller may take any refusal for a lack of algorithms.
    if (!has_sizes(a, description.a_operation, d.rows, depth) ||
        !has_sizes(b, description.b_operation, depth, d.columns) || object_of<Layout>(layouts[2]) != d)
      fault("cuBLASLt: the layouts of A, B, C and D don't fit each other");
    if (description.epilogue != CUBLASLT_EPILOGUE_BIAS || description.bias == nullptr)
      fault("cuBLASLt: the simulator has only the bias epilogue, which needs its pointer");
  }

  uint64_t fingerprint() const {
    uint64_t mixed = description.compute * 16 + description.a_operation * 4 + description.b_operation;
    for (const Layout& layout : {a, b, d}) {
      for (const int64_t value : {int64_t{layout.type}, layout.rows, layout.columns, layout.leading})
        mixed = scramble(mixed + value);
    }
    return mixed;
  }

  Description description;
  Layout a, b, d;
  int64_t depth;
};

/// Sums each half of the depth apart. A reduction scheme may keep the first in the result's type.
std::vector<float> split_product(const Operand& a, const Operand& b, Precision precision,
                                 wick::DType between) {
  const int64_t depth = a.sizes[2];
  if (between == wick::DType::float32) return product_of(a, b, precision, 0, depth);
  const std::vector<float> first = product_of(a, b, precision, 0, depth / 2);
  std::vector<float> sums = product_of(a, b, precision, depth / 2, depth);
  wick::with_floating_type(between, [&]<class T>() {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += static_cast<float>(T(first[i]));
  });
  return sums;
}

}  // namespace
}  // namespace cudasim

using namespace cudasim;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the header's names aren't in our style.
cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  return answer<cublasStatus_t>([&] {
    create(layout, Layout{type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading});
  });
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy<Layout>(layout); }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t compute,
                                        cudaDataType_t scale_type) {
  return answer<cublasStatus_t>([&] {
    require(scale_type == CUDA_R_32F, CUBLAS_STATUS_INVALID_VALUE, "alpha and beta must be float32");
    create(operation, Description{compute});
  });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy<Description>(operation);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute, const void* value,
                                              size_t bytes) {
  return answer<cublasStatus_t>([&] {
    auto& description = object_of<Description>(operation);
    switch (attribute) {
      case CUBLASLT_MATMUL_DESC_TRANSA: return assign(description.a_operation, value, bytes);
      case CUBLASLT_MATMUL_DESC_TRANSB: return assign(description.b_operation, value, bytes);
      case CUBLASLT_MATMUL_DESC_EPILOGUE: return assign(description.epilogue, value, bytes);
      case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return assign(description.bias, value, bytes);
      default: fault("cuBLASLt: the simulator lacks a product's attribute {}", static_cast<int>(attribute));
    }
  });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return answer<cublasStatus_t>([&] { create(preference, Preference{}); });
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<Preference>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  return answer<cublasStatus_t>([&] {
    auto& preference = object_of<Preference>(handle);
    switch (attribute) {
      case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return assign(preference.workspace_bytes, value, bytes);
      case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
        return assign(preference.reduction_schemes, value, bytes);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return assign(preference.alignments[0], value, bytes);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return assign(preference.alignments[1], value, bytes);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return assign(preference.alignments[2], value, bytes);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return assign(preference.alignments[3], value, bytes);
      default: fault("cuBLASLt: the simulator lacks the preference {}", static_cast<int>(attribute));
    }
  });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int* found) {
  return answer<cublasStatus_t>([&] {
    const Problem problem(handle, operation, {a, b, c, d});
    require(wanted > 0, CUBLAS_STATUS_INVALID_VALUE, "no algorithm was asked for");
    require(problem.d.rows > 1 && problem.depth > 1, CUBLAS_STATUS_INVALID_VALUE, "A has a side of 1");
    const Algorithm algorithm{problem.fingerprint(), object_of<Preference>(preference),
                              std::max(alignment_of(problem.description.bias), 16U)};
    *found = std::min(algorithm.needs.alignments[0], algorithm.needs.alignments[1]) < 4 ? 0 : 1;
    if (*found == 0) return;
    results[0] = {.workspaceSize = algorithm.needs.workspace_bytes, .state = CUBLAS_STATUS_SUCCESS};
    std::memcpy(&results[0].algo, &algorithm, sizeof(algorithm));
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* chosen, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  return answer<cublasStatus_t>([&] {
    const Problem p(handle, operation, {a_layout, b_layout, c_layout, d_layout});
    if (chosen == nullptr || c != d) fault("cublasLtMatmul: the simulator needs an algorithm, and C to be D");
    Algorithm algorithm{};
    std::memcpy(static_cast<void*>(&algorithm), chosen, sizeof(algorithm));
    if (algorithm.problem != p.fingerprint())
      fault("cublasLtMatmul: the algorithm was chosen for another product");
    const std::array<const void*, 4> addresses{a, b, c, d};
    for (size_t i = 0; i < addresses.size(); ++i) {
      if (alignment_of(addresses[i]) < algorithm.needs.alignments[i])
        fault("misaligned address: {} of cublasLtMatmul", "ABCD"[i]);
    }
    if (alignment_of(p.description.bias) < algorithm.bias_alignment)
      fault("misaligned address: the bias of cublasLtMatmul");
    require(workspace_bytes >= algorithm.needs.workspace_bytes && alignment_of(workspace) == 256,
            CUBLAS_STATUS_INVALID_VALUE, "the workspace is too small, or isn't aligned to 256 bytes");
    require(alignment_of(d) >= 4, CUBLAS_STATUS_NOT_SUPPORTED, "D is aligned to only 2 bytes");

    const int64_t m = p.d.rows;
    const Operand left = matrix("A", a, p.a.type, static_cast<cublasOperation_t>(p.description.a_operation),
                                m, p.depth, p.a.leading);
    const Operand right = matrix("B", b, p.b.type, static_cast<cublasOperation_t>(p.description.b_operation),
                                 p.depth, p.d.columns, p.b.leading);
    const Operand result = matrix("D", d, p.d.type, CUBLAS_OP_N, m, p.d.columns, p.d.leading);
    const Operand bias = matrix("the bias", p.description.bias, p.d.type, CUBLAS_OP_N, m, 1, m);
    machine().counters.misaligned_products += is_misaligned(left, right, result);
    const Precision precision = precision_of(CUBLAS_DEFAULT_MATH, p.description.compute, CUBLAS_GEMM_DEFAULT);
    const bool rounds_parts =
        (algorithm.needs.reduction_schemes & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) != 0;
    const auto run = [=, scale = *static_cast<const float*>(alpha), keep = *static_cast<const float*>(beta)] {
      use_workspace(workspace, workspace_bytes);
      const std::vector<float> addends = bias.read(Precision::full);
      if (machine().zero_products) {
        result.write_zeros();
        return true;
      }
      std::vector<float> sums =
          split_product(left, right, precision, rounds_parts ? result.dtype : wick::DType::float32);
      for (size_t i = 0; i < sums.size(); ++i) sums[i] = scale * sums[i] + addends[i % m];
      result.write(sums, 1, keep);
      return true;
    };
    refused_as(CUBLAS_STATUS_EXECUTION_FAILED, [&] {
      enqueue_counted(stream_for_launch(stream), {"cublasLtMatmul", run}, &Counters::library_calls);
    });
  });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
