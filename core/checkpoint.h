// Activation checkpointing, which trades a second forward pass for memory.
#pragma once

#include <concepts>
#include <functional>
#include <type_traits>
#include <vector>

#include <wick/core/tensor.h>

namespace wick::autograd {

namespace detail {
std::vector<Tensor> run_checkpointed(const std::function<std::vector<Tensor>()>& function);
}

/// Calls a module or a function, as in `checkpoint(block, x, t)`, and keeps none of its intermediate results.
/// Backward computes them again. The function returns a tensor or a vector of them.
///
/// It is called only once: backward repeats its operations, with the same dropout masks, and leaves
/// BatchNorm's statistics alone. So it may capture anything by reference. What leads to a result that it
/// keeps, reads through data(), gives to autograd::record() or takes a mean loss of stays in memory, and
/// everything does if it registers a hook.
template <class Function, class... Arguments>
auto checkpoint(Function&& function, const Arguments&... arguments) {
  std::vector<Tensor> results =
      detail::run_checkpointed([&] { return std::vector<Tensor>{function(arguments...)}; });
  if constexpr (std::convertible_to<std::invoke_result_t<Function, const Arguments&...>, Tensor>) {
    return Tensor(std::move(results[0]));
  } else {
    return results;
  }
}

}  // namespace wick::autograd
