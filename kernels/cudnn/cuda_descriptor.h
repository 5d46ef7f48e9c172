#pragma once

// cuDNN's backend descriptors, with owners and typed attributes.

#include <cudnn.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/lazy_library.h>

namespace wick::kernels::cudnn {

WICK_LAZY_CUDA(kCudnnLibrary, cudnnBackendCreateDescriptor);
WICK_LAZY_CUDA(kCudnnLibrary, cudnnBackendDestroyDescriptor);
WICK_LAZY_CUDA(kCudnnLibrary, cudnnBackendExecute);
WICK_LAZY_CUDA(kCudnnLibrary, cudnnBackendFinalize);
WICK_LAZY_CUDA(kCudnnLibrary, cudnnBackendGetAttribute);
WICK_LAZY_CUDA(kCudnnLibrary, cudnnBackendSetAttribute);
WICK_LAZY_CUDA(kCudnnLibrary, cudnnCreate);
WICK_LAZY_CUDA(kCudnnLibrary, cudnnGetErrorString);
WICK_LAZY_CUDA(kCudnnLibrary, cudnnGetLastErrorString);
WICK_LAZY_CUDA(kCudnnLibrary, cudnnGetVersion);
WICK_LAZY_CUDA(kCudnnLibrary, cudnnSetStream);

/// Throws an Error that names the call and gives cuDNN's explanation, unless it succeeded.
inline void check_status(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> explanation{};
  cudnnGetLastErrorString(explanation.data(), explanation.size());
  fail("{} failed: {} {}", call, cudnnGetErrorString(status), explanation.data());
}

constexpr auto attribute_type(bool) { return CUDNN_TYPE_BOOLEAN; }
constexpr auto attribute_type(int64_t) { return CUDNN_TYPE_INT64; }
constexpr auto attribute_type(float) { return CUDNN_TYPE_FLOAT; }
constexpr auto attribute_type(void*) { return CUDNN_TYPE_VOID_PTR; }
constexpr auto attribute_type(cudnnHandle_t) { return CUDNN_TYPE_HANDLE; }
constexpr auto attribute_type(cudnnDataType_t) { return CUDNN_TYPE_DATA_TYPE; }
constexpr auto attribute_type(cudnnConvolutionMode_t) { return CUDNN_TYPE_CONVOLUTION_MODE; }
constexpr auto attribute_type(cudnnPointwiseMode_t) { return CUDNN_TYPE_POINTWISE_MODE; }
constexpr auto attribute_type(cudnnReduceTensorOp_t) { return CUDNN_TYPE_REDUCTION_OPERATOR_TYPE; }
constexpr auto attribute_type(cudnnBackendHeurMode_t) { return CUDNN_TYPE_HEUR_MODE; }
constexpr auto attribute_type(cudnnBackendNumericalNote_t) { return CUDNN_TYPE_NUMERICAL_NOTE; }

/// Copies share one descriptor.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t created = nullptr;
    check_status(cudnnBackendCreateDescriptor(type, &created), "cudnnBackendCreateDescriptor");
    handle_.reset(created, +cudnnBackendDestroyDescriptor);
  }

  cudnnBackendDescriptor_t handle() const { return handle_.get(); }

  template <class T, size_t N>
  Descriptor& set(Name name, const std::array<T, N>& values) {
    return set(name, attribute_type(T{}), N, values.data());
  }
  template <class T>
  Descriptor& set(Name name, const std::vector<T>& values) {
    return set(name, attribute_type(T{}), std::ssize(values), values.data());
  }
  template <class T>
  Descriptor& set(Name name, T value) {
    return set(name, attribute_type(value), 1, &value);
  }
  /// Keeps the parts alive, since cuDNN may go on referring to them.
  Descriptor& set(Name name, const std::vector<Descriptor>& parts) {
    std::vector<cudnnBackendDescriptor_t> handles;
    handles.reserve(parts.size());
    for (const Descriptor& part : parts) handles.push_back(parts_.emplace_back(part).handle());
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(handles),
               static_cast<const void*>(handles.data()));
  }
  Descriptor& set(Name name, const Descriptor& part) { return set(name, std::vector<Descriptor>(1, part)); }

  /// Fails for an engine that can't run its problem.
  bool try_finalize() const { return cudnnBackendFinalize(handle()) == CUDNN_STATUS_SUCCESS; }
  Descriptor finalize() const {
    check_status(cudnnBackendFinalize(handle()), "cudnnBackendFinalize");
    return *this;
  }

  /// An attribute's values, up to `most` of them.
  template <class T>
  std::vector<T> get(Name name, int64_t most = 1) const {
    std::vector<T> values(most);
    values.resize(get(name, attribute_type(T{}), most, values.data()));
    return values;
  }

  /// The same, where they are descriptors of a type.
  std::vector<Descriptor> get(Name name, cudnnBackendDescriptorType_t type, int64_t most = 1) const {
    std::vector<Descriptor> values;
    std::vector<cudnnBackendDescriptor_t> handles(most);
    for (auto& handle : handles) handle = values.emplace_back(type).handle();
    const int64_t count = get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, static_cast<void*>(handles.data()));
    values.erase(values.begin() + count, values.end());
    for (Descriptor& value : values) value.parts_.push_back(*this);
    return values;
  }

 private:
  Descriptor& set(Name name, cudnnBackendAttributeType_t type, int64_t count, const void* values) {
    check_status(cudnnBackendSetAttribute(handle(), name, type, count, values), "cudnnBackendSetAttribute");
    return *this;
  }

  int64_t get(Name name, cudnnBackendAttributeType_t type, int64_t most, void* values) const {
    int64_t count = 0;
    check_status(cudnnBackendGetAttribute(handle(), name, type, most, &count, values),
                 "cudnnBackendGetAttribute");
    return std::min(count, most);
  }

  std::vector<Descriptor> parts_;
  std::shared_ptr<void> handle_;
};

}  // namespace wick::kernels::cudnn
