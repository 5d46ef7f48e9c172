#include <algorithm>
#include <cmath>
#include <utility>

#include <wick/core/autograd.h>
#include <wick/core/engine/anomaly.h>
#include <wick/core/engine/backward.h>
#include <wick/core/graph/modes.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/deferred.h>

namespace wick::autograd {
namespace {

/// Null while nothing is being detected.
const AnomalyOptions*& mode() { return context().state<const AnomalyOptions*>(); }

/// "a NaN" or "an infinity" if the tensor has one, or else null.
const char* anomaly_in(const Tensor& tensor) {
  if (!tensor.defined() || !is_floating(tensor.dtype())) return nullptr;
  check(!context().capturing(), "DetectAnomaly reads every result, so a step can't be captured under it");
  // Reading a tensor takes operations too, which mustn't be checked in turn.
  const auto resume = [](const AnomalyOptions* options) { mode() = options; };
  const std::unique_ptr<const AnomalyOptions, decltype(resume)> paused(std::exchange(mode(), nullptr));
  const std::vector<double> values = tensor.to_vector();
  if (paused->nans && std::ranges::any_of(values, [](double value) { return std::isnan(value); }))
    return "a NaN";
  const bool infinite = std::ranges::any_of(values, [](double value) { return std::isinf(value); });
  return infinite && paused->infinities ? "an infinity" : nullptr;
}

}  // namespace

DetectAnomaly::DetectAnomaly(const AnomalyOptions& options) : options_(options), previous_(mode()) {
  finish_deferred_work();
  mode() = &options_;
}

DetectAnomaly::~DetectAnomaly() { mode() = previous_; }

bool detecting_anomalies() { return mode() != nullptr; }

void check_result_is_finite(const char* operation, const Tensor& result, const std::vector<Tensor>& inputs) {
  if (!detecting_anomalies() || in_backward() || thread_modes.traces) return;
  // A view makes no values, and may show memory that has yet to be written.
  const auto is_viewed = [&](const Tensor& input) {
    return input.defined() && TensorImpl::of(input).storage == TensorImpl::of(result).storage;
  };
  const char* found = std::ranges::any_of(inputs, is_viewed) ? nullptr : anomaly_in(result);
  if (found == nullptr) return;
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (const char* given = anomaly_in(inputs[input])) {
      fail("{} was given {} in its input {}, of shape {}; look at the data and the weights", operation, given,
           input, inputs[input].shape());
    }
  }
  fail("{} made {} in its result, of shape {}", operation, found, result.shape());
}

void check_gradient_is_finite(const char* operation, int input, const Tensor& gradient) {
  if (const char* found = detecting_anomalies() ? anomaly_in(gradient) : nullptr) {
    fail("the backward of {} made {} in the gradient of its input {}, of shape {}", operation, found, input,
         gradient.shape());
  }
}

}  // namespace wick::autograd
