#include <cudnn.h>

#include <memory>

#include <wick/apps/bench/peers.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/kernels/runtime/stream.h>

namespace wick::bench {
namespace {

void ok(cudnnStatus_t status) {
  check(status == CUDNN_STATUS_SUCCESS, "cuDNN: {}", cudnnGetErrorString(status));
}

template <class Object>
std::shared_ptr<Object> make(cudnnStatus_t (*create)(Object**), cudnnStatus_t (*destroy)(Object*)) {
  Object* object = nullptr;
  ok(create(&object));
  return {object, destroy};
}

/// A tensor and its gradient, as cuDNN sees them.
struct Pair {
  Pair(const Shape& shape, DType dtype)
      : values(Tensor::empty(shape, {dtype, Device::cuda}).uniform_(0, 1)), gradient(values.clone()) {
    const cudnnDataType_t type = dtype == DType::float32
                                     ? CUDNN_DATA_FLOAT
                                     : (dtype == DType::float16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16);
    ok(cudnnSetTensor4dDescriptor(layout(), CUDNN_TENSOR_NHWC, type, static_cast<int>(shape[0]),
                                  static_cast<int>(shape[1]), static_cast<int>(shape[2]),
                                  static_cast<int>(shape[3])));
  }
  cudnnTensorDescriptor_t layout() const { return descriptor.get(); }

  Tensor values, gradient;
  std::shared_ptr<cudnnTensorStruct> descriptor =
      make(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
};

constexpr float kOne = 1;
constexpr float kZero = 0;
using Handle = std::shared_ptr<cudnnContext>;

Peer relu(const Handle& cudnn, const Pair& x, const Pair& y) {
  const auto kind = make(cudnnCreateActivationDescriptor, cudnnDestroyActivationDescriptor);
  ok(cudnnSetActivationDescriptor(kind.get(), CUDNN_ACTIVATION_RELU, CUDNN_PROPAGATE_NAN, 0));
  return {[=] {
            ok(cudnnActivationForward(cudnn.get(), kind.get(), &kOne, x.layout(), x.values.data(), &kZero,
                                      y.layout(), y.values.data()));
          },
          [=] {
            ok(cudnnActivationBackward(cudnn.get(), kind.get(), &kOne, y.layout(), y.values.data(),
                                       y.layout(), y.gradient.data(), x.layout(), x.values.data(), &kZero,
                                       x.layout(), x.gradient.data()));
          }};
}

Peer dropout(const Handle& cudnn, const Pair& x, const Pair& y) {
  size_t state_bytes = 0;
  size_t mask_bytes = 0;
  ok(cudnnDropoutGetStatesSize(cudnn.get(), &state_bytes));
  ok(cudnnDropoutGetReserveSpaceSize(x.layout(), &mask_bytes));
  const auto states = std::make_shared<Buffer>(state_bytes, Device::cuda);
  const auto mask = std::make_shared<Buffer>(mask_bytes, Device::cuda);
  const auto kind = make(cudnnCreateDropoutDescriptor, cudnnDestroyDropoutDescriptor);
  ok(cudnnSetDropoutDescriptor(kind.get(), cudnn.get(), 0.5F, states->data(), state_bytes, 1));
  return {[=, kept = states] {
            ok(cudnnDropoutForward(cudnn.get(), kind.get(), x.layout(), x.values.data(), y.layout(),
                                   y.values.data(), mask->data(), mask_bytes));
          },
          [=] {
            ok(cudnnDropoutBackward(cudnn.get(), kind.get(), y.layout(), y.gradient.data(), x.layout(),
                                    x.gradient.data(), mask->data(), mask_bytes));
          }};
}

Peer pool(const Handle& cudnn, const Pair& x, const Pair& y, cudnnPoolingMode_t mode, int window) {
  const auto kind = make(cudnnCreatePoolingDescriptor, cudnnDestroyPoolingDescriptor);
  ok(cudnnSetPooling2dDescriptor(kind.get(), mode, CUDNN_PROPAGATE_NAN, window, window, 0, 0, window,
                                 window));
  return {[=] {
            ok(cudnnPoolingForward(cudnn.get(), kind.get(), &kOne, x.layout(), x.values.data(), &kZero,
                                   y.layout(), y.values.data()));
          },
          [=] {
            ok(cudnnPoolingBackward(cudnn.get(), kind.get(), &kOne, y.layout(), y.values.data(), y.layout(),
                                    y.gradient.data(), x.layout(), x.values.data(), &kZero, x.layout(),
                                    x.gradient.data()));
          }};
}

Peer batch_norm_peer(const Handle& cudnn, const Pair& x, const Pair& y) {
  const Shape channels{1, x.values.size(1), 1, 1};
  const Pair weight(channels, DType::float32);
  const Pair bias(channels, DType::float32);
  const Tensor mean = bias.values.clone();
  const Tensor inverse_deviation = bias.values.clone();
  return {[=] {
            ok(cudnnBatchNormalizationForwardTraining(
                cudnn.get(), CUDNN_BATCHNORM_SPATIAL, &kOne, &kZero, x.layout(), x.values.data(), y.layout(),
                y.values.data(), weight.layout(), weight.values.data(), bias.values.data(), 0.1, nullptr,
                nullptr, 1e-5, mean.data(), inverse_deviation.data()));
          },
          [=] {
            ok(cudnnBatchNormalizationBackward(
                cudnn.get(), CUDNN_BATCHNORM_SPATIAL, &kOne, &kZero, &kOne, &kZero, x.layout(),
                x.values.data(), y.layout(), y.gradient.data(), x.layout(), x.gradient.data(),
                weight.layout(), weight.values.data(), weight.gradient.data(), bias.gradient.data(), 1e-5,
                mean.data(), inverse_deviation.data()));
          }};
}

Peer softmax(const Handle& cudnn, const Pair& x, const Pair& y) {
  return {[=] {
            ok(cudnnSoftmaxForward(cudnn.get(), CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_CHANNEL, &kOne,
                                   x.layout(), x.values.data(), &kZero, y.layout(), y.values.data()));
          },
          [=] {
            ok(cudnnSoftmaxBackward(cudnn.get(), CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_CHANNEL, &kOne,
                                    y.layout(), y.values.data(), y.layout(), y.gradient.data(), &kZero,
                                    x.layout(), x.gradient.data()));
          }};
}

Peer peer_for(const PeerProblem& problem) {
  const Handle cudnn = make(cudnnCreate, cudnnDestroy);
  ok(cudnnSetStream(cudnn.get(), context().stream().handle()));
  const Shape& shape = problem.shape;
  const Pair x(shape, problem.dtype);
  const Pair y({shape[0], shape[1], shape[2] / problem.window, shape[3] / problem.window}, problem.dtype);
  if (problem.layer == Layer::relu) return relu(cudnn, x, y);
  if (problem.layer == Layer::dropout) return dropout(cudnn, x, y);
  if (problem.layer == Layer::batch_norm) return batch_norm_peer(cudnn, x, y);
  if (problem.layer == Layer::softmax) return softmax(cudnn, x, y);
  return pool(
      cudnn, x, y,
      problem.layer == Layer::max_pool ? CUDNN_POOLING_MAX : CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING,
      problem.window);
}

}  // namespace

Peer cudnn_peer(const PeerProblem& problem) {
  try {
    Peer peer = peer_for(problem);
    peer.forward();
    peer.backward();
    return peer;
  } catch (const Error&) {
    return {};  // cuDNN lacks some of these in bfloat16, and tells only when asked.
  }
}

}  // namespace wick::bench
