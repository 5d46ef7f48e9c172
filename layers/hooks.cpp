// Calling a module, with its hooks.
#include <algorithm>
#include <utility>

#include <wick/core/engine/node.h>
#include <wick/core/graph/modes.h>
#include <wick/core/shape.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/module_state.h>

namespace wick::nn {
namespace {

using detail::ModuleState;

thread_local const Module* running_module = nullptr;
thread_local const detail::CallWatch* call_watch = nullptr;

HookHandle add_hook(const std::shared_ptr<ModuleState>& state, ModuleState::Hook hook) {
  const int64_t number = state->hooks_added++;
  state->hooks[number] = std::move(hook);
  return HookHandle([number, weak = std::weak_ptr(state)] {
    if (const auto alive = weak.lock()) alive->hooks.erase(number);
  });
}

bool holds(const Module& parent, const Module& module) {
  return ModuleState::of(parent) == ModuleState::of(module) ||
         std::ranges::any_of(parent.children(),
                             [&](const auto& child) { return holds(*child.module, module); });
}

/// deep_copy() can't see what a module reaches through a pointer, so that shows only when it is called.
void check_is_not_original(const Module& module, const Module& caller) {
  const auto& originals = ModuleState::of(caller)->originals;
  if (originals == nullptr || !originals->contains(ModuleState::of(module)) || holds(caller, module)) return;
  fail(
      "a deep copy of {} called the original's {}, which it reaches through a pointer or a reference; hold "
      "the layer by value",
      caller.describe(), module.describe());
}

}  // namespace

const detail::CallObserver*& detail::call_observer() {
  thread_local const CallObserver* observer = nullptr;
  return observer;
}

detail::CallWatch::CallWatch(const Module& module, std::function<void(const Call&)> see)
    : watched_(ModuleState::of(module).get()),
      see_(std::move(see)),
      outer_(std::exchange(call_watch, this)) {}

detail::CallWatch::~CallWatch() { call_watch = outer_; }

bool detail::is_watched(const Module& module) {
  return call_watch != nullptr && call_watch->watched_ == ModuleState::of(module).get();
}

void detail::show_call(const Call& call) { call_watch->see_(call); }

Tensor detail::without_values(const Tensor& tensor) { return planned_like(tensor, tensor.dtype()); }

detail::Running::Running(const Module* module, const Tensor& input) : caller_(running_module) {
  if (module != nullptr && caller_ != nullptr) check_is_not_original(*module, *caller_);
  if (module != nullptr && call_observer() != nullptr) (*call_observer())(*module, caller_, input);
  running_module = module;
}

detail::Running::~Running() { running_module = caller_; }

bool Module::has_hooks() const { return !state_->hooks.empty(); }

HookHandle Module::register_forward_pre_hook(std::function<void(Tensor&)> hook) {
  return add_hook(state_, {.before = std::move(hook)});
}

HookHandle Module::register_forward_hook(std::function<void(const Tensor&, Tensor&)> hook) {
  return register_call_hook([hook = std::move(hook)](const auto& inputs, auto& outputs) {
    Tensor none;
    hook(inputs.empty() ? none : inputs[0], outputs.empty() ? none : outputs[0]);
  });
}

HookHandle Module::register_call_hook(
    std::function<void(const std::vector<Tensor>&, std::vector<Tensor>&)> hook) {
  return add_hook(state_, {.after = std::move(hook)});
}

HookHandle Module::register_backward_hook(std::function<void(const Tensor&, const Tensor&)> hook) {
  return add_hook(state_, {.backward = std::move(hook)});
}

Tensor Module::operator()(Tensor input) {
  if (detail::is_watched(*this) && input.defined()) {
    detail::show_call(
        {{detail::without_values(input)}, [](Module& module, const std::vector<Tensor>& inputs) {
           return std::vector{module.forward(inputs[0])};
         }});
  }
  const detail::Running running(this, input);
  if (!has_hooks()) return forward(std::move(input));
  Tensor output;
  run_hooks(std::move(input), {},
            [&](const Tensor& hooked) { return std::vector{&(output = forward(hooked))}; });
  return output;
}

void Module::run_hooks(Tensor input, std::vector<Tensor> other_inputs,
                       const std::function<std::vector<Tensor*>(const Tensor&)>& call) {
  note_host_work("runs a hook");
  const auto hooks = state_->hooks;  // A copy, since a hook may remove itself.
  std::vector<decltype(ModuleState::Hook::backward)> backward;
  for (const auto& [number, hook] : hooks) {
    const detail::Running none(nullptr);
    if (hook.before) hook.before(input);
    if (hook.backward) backward.push_back(hook.backward);
  }
  // Under nodes of their own, the tensors show a hook only this call's gradients.
  if (!backward.empty() && input.defined()) input = autograd::identity(input);
  const std::vector<Tensor*> results = call(input);

  std::vector<Tensor> inputs = std::move(other_inputs), outputs(results.size());
  if (input.defined()) inputs.insert(inputs.begin(), input);
  for (size_t i = 0; i < results.size(); ++i) outputs[i] = *results[i];
  for (const auto& [number, hook] : hooks) {
    const detail::Running none(nullptr);
    if (hook.after) hook.after(inputs, outputs);
    check(outputs.size() == results.size(), "a hook changed the number of a module's outputs from {} to {}",
          results.size(), outputs.size());
  }
  for (size_t i = 0; i < results.size(); ++i) *results[i] = outputs[i];
  if (backward.empty() || results.empty() || !autograd::recording({outputs[0]})) return;

  Tensor& output = *results[0];
  const auto output_gradient = std::make_shared<Tensor>();
  const auto report = [backward, output_gradient](const Tensor& input_gradient) {
    for (const auto& hook : backward) hook(input_gradient, *output_gradient);
    *output_gradient = {};
    return Tensor();
  };
  const bool input_has_gradient = input.defined() && input.requires_grad();
  if (input_has_gradient) input.register_hook(report);
  output = autograd::identity(output);
  output.register_hook([=](const Tensor& gradient) {
    *output_gradient = gradient;
    return input_has_gradient ? Tensor() : report({});
  });
}

}  // namespace wick::nn
