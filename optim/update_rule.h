#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <wick/core/tensor.h>

namespace wick::optim {

/// What an UpdateRule gets for one parameter in one step. All are tensors on the parameter's device, the
/// numbers too, so that a captured step follows a schedule.
struct Update {
  Tensor parameter;     ///< To be changed in place.
  Tensor gradient;      ///< Unscaled and clipped.
  NamedTensors state;   ///< What initial_state() gave, to be changed in place.
  Tensor lr, momentum;  ///< The group's, as float32 scalars.
  Tensor step;          ///< This parameter's updates, counting this one, as an int64 scalar.

  /// One of the state's tensors. Throws if there is none of that name.
  const Tensor& operator[](std::string_view name) const;
};

/// An optimizer's arithmetic. The Optimizer that holds a rule adds groups, schedules, clipping, loss scaling,
/// state dicts and capture.
///
///     struct Descent : optim::UpdateRule {
///       std::string name() const override { return "Descent"; }
///       void update(const optim::Update& u) override { u.parameter.sub_(u.lr * u.gradient); }
///     };
///
/// Whatever changes between steps belongs in the state. A rule's own members aren't saved, and a replayed
/// step runs none of its host code. When a loss scaler skips a step, the rule still runs, and is then undone.
///
/// A rule costs its own operations for each parameter, which is one launch if it is one Formula. With
/// clipping or a loss scale the optimizer keeps two more floats for each weight, and with a loss scale it
/// copies the state in each step.
class UpdateRule {
 public:
  virtual ~UpdateRule() = default;

  /// For messages and run.json.
  virtual std::string name() const = 0;

  /// A parameter's float32 state before its first step, under the names that it has in the state dict. The
  /// optimizer keeps a copy of it.
  virtual NamedTensors initial_state(const Tensor& /*parameter*/) const { return {}; }

  /// The options that the rule was made with. The state dict records them, and an optimizer refuses a state
  /// that has others.
  virtual std::vector<std::pair<std::string, double>> fixed_options() const { return {}; }

  /// Whether each element's update depends only on that element of the parameter, the gradient and the state,
  /// and not on their shape. Only then can the optimizer be sharded, and update() gets flat runs of elements.
  virtual bool is_elementwise() const { return false; }

  /// Updates one parameter and its state. Gradients aren't recorded meanwhile, and autocast is off.
  virtual void update(const Update& update) = 0;

  /// Updates all of a group's parameters that have a gradient. Override it to work on several at once.
  virtual void update_all(const std::vector<Update>& updates) {
    for (const Update& each : updates) update(each);
  }

 protected:
  UpdateRule() = default;
  UpdateRule(const UpdateRule&) = default;
  UpdateRule& operator=(const UpdateRule&) = default;
};

}  // namespace wick::optim
