#include <wick/kernels/conv/cuda_plans.h>
#include <wick/kernels/cudnn/cuda_descriptor.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/device.h>

namespace wick::kernels::cudnn {
namespace {

using Pair = std::array<int64_t, 2>;

constexpr std::array<int64_t, 3> kIds = {0, 1, 2};  // Of x, w and y.

/// How one direction's operation calls its attributes.
struct Operation {
  const char* name;
  cudnnBackendDescriptorType_t type;
  Descriptor::Name x, w, y, convolution, alpha, beta;
};

constexpr Operation kOperations[] = {
    {"output", CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {"input's gradient", CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {"weight's gradient", CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
};

const Operation& operation_of(const Problem& problem) {
  return kOperations[static_cast<int>(problem.direction)];
}

/// Sizes keep the order N, C, H, W; only the strides say that channels are last.
Descriptor tensor(const Problem& problem, int64_t id, int64_t n, int64_t c, int64_t h, int64_t w) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, type_of(problem.shape.dtype))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, std::array{n, c, h, w})
      .set(CUDNN_ATTR_TENSOR_STRIDES, std::array{h * w * c, int64_t{1}, w * c, c})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, int64_t{problem.alignment})
      .finalize();
}

Descriptor convolution(const ConvShape& s) {
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{2})
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, Pair{s.rows.stride, s.columns.stride})
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, Pair{s.rows.dilation, s.columns.dilation})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, Pair{s.rows.padding, s.columns.padding})
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, Pair{s.rows.padding, s.columns.padding})
      .finalize();
}

Descriptor graph(const Problem& problem) {
  const ConvShape& s = problem.shape;
  const Operation& names = operation_of(problem);
  const Descriptor operation =
      Descriptor(names.type)
          .set(names.x, tensor(problem, kIds[0], s.batch, s.in_channels, s.rows.input, s.columns.input))
          .set(names.w, tensor(problem, kIds[1], s.out_channels, s.in_channels / s.groups, s.rows.size,
                               s.columns.size))
          .set(names.y,
               tensor(problem, kIds[2], s.batch, s.out_channels, s.rows.output(), s.columns.output()))
          .set(names.convolution, convolution(s))
          .set(names.alpha, 1.0F)
          .set(names.beta, problem.accumulate ? 1.0F : 0.0F)
          .finalize();
  return Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle())
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
      .finalize();
}

[[noreturn]] void fail_without_plan(const Problem& problem) {
  const ConvShape& s = problem.shape;
  const bool too_old = s.dtype == DType::bfloat16 && gpu_info().capability < 80;
  using Sizes = std::vector<int64_t>;
  fail("conv2d: cuDNN has no {}plan for the {} on sm_{}, with a {} input {} and a weight {}{}",
       problem.deterministic ? "deterministic " : "", operation_of(problem).name, gpu_info().capability,
       s.dtype, Sizes{s.batch, s.in_channels, s.rows.input, s.columns.input},
       Sizes{s.out_channels, s.in_channels / s.groups, s.rows.size, s.columns.size},
       too_old ? "; bfloat16 needs sm_80 or later, so use float16" : "");
}

}  // namespace

void offer_plans(const Problem& problem, const std::function<bool(const Plan&)>& take) {
  if (!offer_engines(graph(problem), {problem.shape.dtype, problem.deterministic}, take))
    fail_without_plan(problem);
}

}  // namespace wick::kernels::cudnn
