// Calling a module, with its hooks.
#include <map>

#include <wick/core/engine/node.h>
#include <wick/layers/module.h>

namespace wick::nn {
namespace {

/// The same values under a node of their own, so that a hook on them sees only this call's gradient.
Tensor watched(const Tensor& tensor) {
  return autograd::record_builtin(
      "hook", tensor.detach(), {tensor},
      [](Tensor gradient, autograd::Gradients& inputs) { inputs.add(0, std::move(gradient)); });
}

}  // namespace

struct Module::Hooks {
  /// Each has one of the three functions.
  struct Hook {
    std::function<void(Tensor&)> before;
    std::function<void(const Tensor&, Tensor&)> after;
    std::function<void(const Tensor&, const Tensor&)> backward;
  };

  static HookHandle add(const std::shared_ptr<Hooks>& hooks, Hook hook) {
    const int64_t number = hooks->added++;
    hooks->by_number[number] = std::move(hook);
    return HookHandle([number, weak = std::weak_ptr(hooks)] {
      if (const auto alive = weak.lock()) alive->by_number.erase(number);
    });
  }

  std::map<int64_t, Hook> by_number;
  int64_t added = 0;
};

Module::Module() : hooks_(std::make_shared<Hooks>()) {}

bool Module::has_hooks() const { return hooks_ && !hooks_->by_number.empty(); }

HookHandle Module::register_forward_pre_hook(std::function<void(Tensor&)> hook) {
  return Hooks::add(hooks_, {.before = std::move(hook)});
}

HookHandle Module::register_forward_hook(std::function<void(const Tensor&, Tensor&)> hook) {
  return Hooks::add(hooks_, {.after = std::move(hook)});
}

HookHandle Module::register_backward_hook(std::function<void(const Tensor&, const Tensor&)> hook) {
  return Hooks::add(hooks_, {.backward = std::move(hook)});
}

Tensor Module::operator()(Tensor input) {
  if (!has_hooks()) return forward(std::move(input));
  const auto hooks = hooks_->by_number;  // A copy, since a hook may remove itself.
  std::vector<decltype(Hooks::Hook::backward)> backward;
  for (const auto& [number, hook] : hooks) {
    if (hook.before) hook.before(input);
    if (hook.backward) backward.push_back(hook.backward);
  }
  if (!backward.empty()) input = watched(input);
  Tensor output = forward(input);
  for (const auto& [number, hook] : hooks) {
    if (hook.after) hook.after(input, output);
  }
  if (backward.empty() || !autograd::recording({output})) return output;

  const auto output_gradient = std::make_shared<Tensor>();
  const auto report = [backward, output_gradient](const Tensor& input_gradient) {
    for (const auto& hook : backward) hook(input_gradient, *output_gradient);
    *output_gradient = {};
    return Tensor();
  };
  const bool input_has_gradient = input.requires_grad();
  if (input_has_gradient) input.register_hook(report);
  output = watched(output);
  output.register_hook([=](const Tensor& gradient) {
    *output_gradient = gradient;
    return input_has_gradient ? Tensor() : report({});
  });
  return output;
}

}  // namespace wick::nn
