#include <wick/core/autocast.h>
#include <wick/core/engine/weight_cast.h>
#include <wick/core/graph/modes.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/deferred.h>

namespace wick {
namespace {

thread_local int autocast_scopes = 0;

DType& mode() { return thread_modes.autocast; }

}  // namespace

Autocast::Autocast(DType dtype) : previous_(mode()) {
  check(is_floating(dtype), "Autocast: the dtype must be floating, but is {}", dtype);
  mode() = dtype;
  ++autocast_scopes;
}

Autocast::~Autocast() {
  mode() = previous_;
  if (--autocast_scopes > 0) return;
  finish_deferred_work_quietly();  // It shares this scope's casts.
  forget_weight_casts();
}

DType autocast_dtype() { return mode(); }

Tensor autocast_to_float(const Tensor& tensor) {
  return mode() != DType::float32 && is_floating(tensor.dtype()) ? tensor.to(DType::float32) : tensor;
}

DType product_dtype(const char* operation, const Tensor& left, const Tensor& right) {
  check_same_device(operation, left, right);
  check(is_floating(left.dtype()) && is_floating(right.dtype()),
        "{}: both tensors must be floating, but they are {} and {}", operation, left.dtype(), right.dtype());
  if (mode() != DType::float32) return mode();
  check(left.dtype() == right.dtype(),
        "{}: one tensor is {} and the other {}; convert one with to(), or use Autocast", operation,
        left.dtype(), right.dtype());
  return left.dtype();
}

}  // namespace wick
