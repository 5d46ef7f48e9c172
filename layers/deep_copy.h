#pragma once

#include <concepts>
#include <memory>
#include <type_traits>

#include <wick/layers/module.h>

namespace wick::nn {
namespace detail {

std::shared_ptr<Module> deep_copy(const Module& model);

}  // namespace detail

/// An independent copy of a model, with tensors, modes, options and hooks of its own, and no gradients. Tied
/// weights stay tied, and frozen ones frozen. No other thread may use the model meanwhile.
///
/// It takes the library's layers and Networks, and throws for a model whose copy would go on using a tensor
/// or a layer of the original. A model that is known only as a Module comes back as a std::shared_ptr.
///
/// It follows the layers and Parameters that a Lambda or a hook has captured by value. A layer that is
/// reached through a raw pointer is refused only when the copy calls it. A tensor that is reached so, or that
/// isn't registered, such as a stored view of a weight, stays shared.
template <std::derived_from<Module> Model>
auto deep_copy(const Model& model) {
  std::shared_ptr<Module> copy = detail::deep_copy(model);
  if constexpr (std::is_abstract_v<Model>) {
    return copy;
  } else {
    return copy->as<Model>();
  }
}
std::shared_ptr<Module> deep_copy(const std::shared_ptr<Module>& model);

}  // namespace wick::nn
