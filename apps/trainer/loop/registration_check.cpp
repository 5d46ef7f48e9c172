#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include <wick/apps/trainer/loop/registration_check.h>
#include <wick/core/engine/arena.h>
#include <wick/core/engine/node.h>
#include <wick/core/tensor_impl.h>

namespace wick::trainer {
namespace {

using nn::detail::ModuleState;

/// The recorded operations and the leaves that a result depends on.
std::unordered_set<const autograd::Node*> nodes_behind(const Tensor& result) {
  std::unordered_set<const autograd::Node*> seen;
  for (std::vector<const autograd::Node*> left{TensorImpl::of(result).node.get()}; !left.empty();) {
    const autograd::Node* node = left.back();
    left.pop_back();
    if (node == nullptr || !seen.insert(node).second) continue;
    for (const auto& input : node->inputs) left.push_back(input.get());
  }
  return seen;
}

/// An optimizer moves its parameters into an arena.
bool lacks_an_optimizer(const Tensor& tensor) {
  return tensor.defined() && tensor.requires_grad() && tensor.is_leaf() && !Arena::place_of(tensor).arena;
}

std::string problem_with(const nn::Module& layer, const nn::Module* caller, bool is_inside) {
  return fmt::format(
      "{} calls a {} that isn't registered, and so would be neither trained nor saved; {}. If it is meant to "
      "stay "
      "as it is, call its eval() or freeze its parameters",
      caller != nullptr ? caller->describe() : "the task", layer.describe(),
      is_inside ? "make it a member with child(), or put it in an nn::ModuleList that is one"
                : "give it to Setup::add_model(), and its parameters to an optimizer");
}

}  // namespace

std::shared_ptr<void> RegistrationCheck::watch(const TrainState& state) {
  if (std::exchange(has_watched_, true)) return nullptr;
  for (const TrainState::Model& model : state.models)
    model.module->apply([&](const nn::Module& module) { modules_.insert(ModuleState::of(module)); });
  observer_ = [this](const nn::Module& layer, const nn::Module* caller, const Tensor& input) {
    see(layer, caller, input);
  };
  const auto* outer = std::exchange(nn::detail::call_observer(), &observer_);
  return {this, [this, outer](void* /*check*/) {
            nn::detail::call_observer() = outer;
            modules_.clear();
            suspects_.clear();
          }};
}

void RegistrationCheck::see(const nn::Module& layer, const nn::Module* caller, const Tensor& input) {
  // The layers below one that is no part of the run are judged with it.
  if (modules_.contains(ModuleState::of(layer)) ||
      (caller != nullptr && !modules_.contains(ModuleState::of(*caller))))
    return;
  const bool is_inside = caller != nullptr || std::ranges::any_of(modules_, [&](const auto& module) {
                           return module->offset_of(&layer).has_value();
                         });
  if (!is_inside && !(input.defined() && input.requires_grad())) return;

  // Not parameters(), which refuses a computed weight and makes an assigned one trainable.
  const std::function<void(const nn::Module&)> search = [&](const nn::Module& module) {
    const ModuleState& state = *ModuleState::of(module);
    if (!state.training || (state.loaded && !is_inside)) return;
    for (const auto& entry : state.tensors) {
      const Tensor& tensor = entry.member == nullptr ? entry.tensor : module.*entry.member;
      if (!entry.is_parameter || !lacks_an_optimizer(tensor)) continue;
      suspects_.push_back({tensor, problem_with(layer, caller, is_inside)});
      // It hasn't moved with the model, so the call would fail anyway, with a message that hides the cause.
      if (input.defined() && input.device() == Device::cuda && tensor.device() != Device::cuda)
        throw Error(suspects_.back().problem);
    }
    for (const auto& child : state.children) search(*child.module);
  };
  search(layer);
}

void RegistrationCheck::check(const Tensor& loss) const {
  if (suspects_.empty()) return;
  const auto nodes = nodes_behind(loss);
  for (const auto& [parameter, problem] : suspects_) {
    if (nodes.contains(TensorImpl::of(parameter).node.get())) throw Error(problem);
  }
}

}  // namespace wick::trainer
