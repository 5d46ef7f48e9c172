#pragma once

// How the gradient bucketer follows a backward.

#include <functional>
#include <memory>

#include <wick/core/tensor.h>

namespace wick::autograd {

/// Calls `ready` in each backward that reaches the leaf, once its gradient is complete: after the last use
/// of a shared weight. On a GPU, what reads it must go through after_gradients(). The hook lasts as long as
/// the returned handle.
[[nodiscard]] std::shared_ptr<void> on_gradient_ready(const Tensor& leaf, std::function<void()> ready);

/// From a hook: calls `finish` once when the running backward ends, with whether it succeeded. After a
/// failure, `finish` must not throw.
void after_backward(std::function<void(bool succeeded)> finish);

/// Tells the engine that the backward of a recorded result waits for a collective, as SyncBatchNorm's does.
void mark_communicating(const Tensor& result);

/// From a hook: calls `start` after so many more such backwards have run, or after the last. The next one
/// always goes first. Collectives run in order, so one that can wait shouldn't hold up those
/// that the rest of backward is waiting for. The choice depends only on their number, and so is the same on
/// all ranks, whatever each has fused.
void after_urgent_collectives(int at_least, std::function<void()> start);

}  // namespace wick::autograd
