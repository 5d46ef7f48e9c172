#pragma once

#include <concepts>
#include <functional>
#include <string>
#include <utility>

#include <wick/layers/module.h>

namespace wick::nn {
namespace detail {

std::string summary(Module& model, const std::function<void()>& call);

}  // namespace detail

/// A table of the layers that a model calls on these arguments: each one's key, kind, output shapes and
/// number of parameters, and then the totals. The model runs once in evaluation mode, and is left as it was.
template <std::derived_from<Module> Model, class... Arguments>
std::string summary(Model& model, Arguments&&... arguments) {
  return detail::summary(model, [&] { model(std::forward<Arguments>(arguments)...); });
}

}  // namespace wick::nn
