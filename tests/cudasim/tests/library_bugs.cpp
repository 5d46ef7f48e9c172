#include <cublasLt.h>
#include <cublas_v2.h>

#include <array>

#include <wick/kernels/conv/cuda_plans.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/element.h>
#include <wick/kernels/runtime/stream.h>
#include <wick/tests/cudasim/cudasim.h>
#include <wick/tests/cudasim/tests/bugs.h>

namespace cudasim::test {
namespace {

namespace cudnn = wick::kernels::cudnn;

/// [1 2 3; 4 5 6] × [1; 10; 4097], added to [1; 1]. A's columns are 3 apart. TF32 can't hold 4097.
struct Product {
  cublasOperation_t a_operation = CUBLAS_OP_N;
  int lda = 3;
  int columns = 1;
  cudaDataType b_type = CUDA_R_32F;
  cublasMath_t math_mode = CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
  cublasGemmAlgo_t algorithm = CUBLAS_GEMM_DEFAULT;

  void run() const {
    const float* a = on_device<float>({1, 4, -1, 2, 5, -1, 3, 6});
    const float* b = on_device<float>({1, 10, 4097});
    float* c = on_device<float>({1, 1});
    const float one = 1;
    cublasHandle_t handle = nullptr;
    cublasCreate(&handle);
    cublasSetMathMode(handle, math_mode);
    cublasSetStream(handle, nullptr);
    const cublasStatus_t status =
        cublasGemmEx(handle, a_operation, CUBLAS_OP_N, 2, columns, 3, &one, a, CUDA_R_32F, lda, b, b_type, 3,
                     &one, c, CUDA_R_32F, 2, compute, algorithm);
    if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(cublasGetStatusString(status));
    expect(c, {12313.0F, 24637.0F});
  }
};

std::function<void(bool)> product_with(Product wrong, Product right = {}) {
  return [=](bool planted) { (planted ? wrong : right).run(); };
}

/// [2048 1 -2048 0; 1 1 1 1] × ones + [2; 3] in float16, which can't hold the first half's 2049.
struct BiasedProduct {
  uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
  uint32_t b_alignment = 8;
  size_t workspace_bytes = 256;
  int bias_offset = 0;
  int bias_length = 2;

  void run() const {
    const auto halves = [](const std::vector<float>& values) {
      std::vector<uint16_t> bits;
      bits.reserve(values.size());
      for (const float value : values) bits.push_back(wick::Float16(value).bits);
      return bits;
    };
    const uint16_t* a = on_device(halves({2048, 1, 1, 1, -2048, 1, 0, 1}));
    const uint16_t* b = on_device(halves(std::vector(8, 1.0F))) + 4;
    std::vector<float> biases(bias_offset);
    biases.insert(biases.end(), {2, 3});
    biases.resize(bias_offset + bias_length);
    const uint16_t* bias = on_device(halves(biases)) + bias_offset;
    auto* d = on_device<uint16_t>(2);

    cublasHandle_t handle = nullptr;
    cublasCreate(&handle);
    auto* const light = reinterpret_cast<cublasLtHandle_t>(handle);
    cublasLtMatmulDesc_t operation = nullptr;
    cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    const uint32_t epilogue = CUBLASLT_EPILOGUE_BIAS;
    cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, 4);
    cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, 8);
    const auto layout = [](int rows, int columns) {
      cublasLtMatrixLayout_t made = nullptr;
      cublasLtMatrixLayoutCreate(&made, CUDA_R_16F, rows, columns, rows);
      return made;
    };
    const std::array layouts{layout(2, 4), layout(4, 1), layout(2, 1)};
    cublasLtMatmulPreference_t preference = nullptr;
    cublasLtMatmulPreferenceCreate(&preference);
    const uint64_t promised = 256;
    cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &promised, 8);
    cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                         &reduction_schemes, 4);
    cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, &b_alignment,
                                         4);
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    cublasLtMatmulAlgoGetHeuristic(light, operation, layouts[0], layouts[1], layouts[2], layouts[2],
                                   preference, 1, &best, &found);
    const float one = 1;
    const float zero = 0;
    const cublasStatus_t status =
        cublasLtMatmul(light, operation, &one, a, layouts[0], b, layouts[1], &zero, d, layouts[2], d,
                       layouts[2], &best.algo, on_device<char>(256), workspace_bytes, nullptr);
    if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(cublasGetStatusString(status));
    expect(d, halves({3, 7}));
  }
};

std::function<void(bool)> biased_product_with(BiasedProduct wrong) {
  return [=](bool planted) { (planted ? wrong : BiasedProduct{}).run(); };
}

/// Two streams each fill one row of a matrix of 2 × 2, so their elements alternate.
void two_products(int second_row, bool share_workspace) {
  const float* factors = on_device<float>({1, 1});
  float* result = on_device(4);
  auto* workspaces = on_device<char>(512);
  const std::array<wick::Stream, 2> streams;
  const float one = 1;
  const float zero = 0;
  for (const int index : {0, 1}) {
    cublasHandle_t handle = nullptr;
    cublasCreate(&handle);
    cublasSetStream(handle, streams[index].handle());
    cublasSetWorkspace(handle, workspaces + (share_workspace ? 0 : 256 * index), 256);
    cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 2, 1, &one, factors, CUDA_R_32F, 1, factors, CUDA_R_32F,
                 1, &zero, result + index * second_row, CUDA_R_32F, 2, CUBLAS_COMPUTE_32F,
                 CUBLAS_GEMM_DEFAULT);
  }
  expect(result, std::vector(4, 1.0F));
}

/// A filter of 1 × 2 over an image of 1 × 3.
cudnn::Plan plan_for(wick::DType dtype) {
  const wick::kernels::ConvShape shape{.dtype = dtype,
                                       .batch = 1,
                                       .in_channels = 1,
                                       .out_channels = 1,
                                       .groups = 1,
                                       .rows = {.input = 1, .size = 1},
                                       .columns = {.input = 3, .size = 2}};
  cudnn::Plan first{};
  cudnn::offer_plans({shape, cudnn::Direction::forward}, [&](const cudnn::Plan& plan) {
    first = plan;
    return true;
  });
  return first;
}

void convolve(const float* input) {
  float* output = on_device(2);
  const cudnn::Plan plan = plan_for(wick::DType::float32);
  plan.execute({input, on_device<float>({1, 10}), output},
               on_device(plan.workspace_bytes / sizeof(float) + 1));
  expect(output, {21.0F, 32.0F});
}

void input_cleared_meanwhile(bool planted) {
  float* input = on_device<float>({1, 2, 3, 4});
  const cudnn::Plan plan = plan_for(wick::DType::float32);
  plan.execute({input, on_device<float>({1, 10}), on_device(2)}, on_device(plan.workspace_bytes + 1));
  const wick::Stream other;
  ok(cudaMemsetAsync(input + (planted ? 2 : 3), 0, sizeof(float), other.handle()));
  ok(cudaDeviceSynchronize());
}

void unsupported_convolution(bool planted) {
  set_architecture(planted ? 75 : 80);
  plan_for(wick::DType::bfloat16);
}

void misaligned_operand(bool planted) {
  convolve(planted ? on_device<float>({0, 1, 2, 3}) + 1 : on_device<float>({1, 2, 3}));
}

void short_operand(bool planted) {
  convolve(planted ? on_device<float>({1, 2}) : on_device<float>({1, 2, 3}));
}

}  // namespace

std::vector<Bug> library_bugs() {
  return {
      {"a matrix taken for row-major", "wrong result", product_with({.a_operation = CUBLAS_OP_T})},
      {"a wrong leading dimension", "wrong result", product_with({.lda = 2})},
      {"an illegal leading dimension", "leading dimension of A", product_with({.lda = 1})},
      {"a product larger than its operands", "out of bounds: cublasGemmEx", product_with({.columns = 2})},
      {"factors of two types", "must have one type", product_with({.b_type = CUDA_R_16F})},
      {"TF32 on the handle", "wrong result",
       product_with({.math_mode = CUBLAS_TF32_TENSOR_OP_MATH},
                    {.math_mode = CUBLAS_TF32_TENSOR_OP_MATH, .compute = CUBLAS_COMPUTE_32F_PEDANTIC})},
      {"TF32 as the compute type", "wrong result", product_with({.compute = CUBLAS_COMPUTE_32F_FAST_TF32})},
      {"tensor cores as the algorithm", "wrong result",
       product_with({.algorithm = CUBLAS_GEMM_DEFAULT_TENSOR_OP})},
      {"one result for two streams", "cublasGemmEx wrote bytes 0 to 3 of an allocation of 16",
       [](bool planted) { two_products(planted ? 0 : 1, false); }},
      {"one workspace for two streams", "cublasGemmEx wrote bytes 0 to 255 of an allocation of 512",
       [](bool planted) { two_products(1, planted); }},
      {"a split sum in 16 bits", "wrong result",
       biased_product_with({.reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK})},
      {"a factor less aligned than the heuristic was told", "misaligned address: B",
       biased_product_with({.b_alignment = 256})},
      {"less workspace than the heuristic was told", "workspace is too small",
       biased_product_with({.workspace_bytes = 0})},
      {"a misaligned bias", "misaligned address: the bias", biased_product_with({.bias_offset = 4})},
      {"a short bias", "out of bounds: cublasLtMatmul", biased_product_with({.bias_length = 1})},
      {"an input that another stream clears", "bytes 8 to 11 of", input_cleared_meanwhile},
      {"an unsupported convolution", "cuDNN has no plan", unsupported_convolution},
      {"an operand less aligned than declared", "misaligned address: x", misaligned_operand},
      {"a convolution larger than its input", "out of bounds: cudnnBackendExecute", short_operand},
  };
}

}  // namespace cudasim::test
