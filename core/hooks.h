#pragma once

// How the gradient bucketer follows a backward.

#include <functional>
#include <memory>

#include <wick/core/tensor.h>

namespace wick::autograd {

/// Calls `ready` in each backward that reaches the leaf, once its gradient is complete: after the last use
/// of a shared weight. The hook lasts as long as the returned handle.
[[nodiscard]] std::shared_ptr<void> on_gradient_ready(const Tensor& leaf, std::function<void()> ready);

/// From a hook: calls `finish` once when the running backward ends, with whether it succeeded. After a
/// failure, `finish` must not throw.
void after_backward(std::function<void(bool succeeded)> finish);

}  // namespace wick::autograd
