#pragma once

#include <array>
#include <concepts>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <wick/core/shards.h>
#include <wick/core/tensor.h>
#include <wick/optim/update_rule.h>

namespace wick::kernels {
struct LossScaling;
}  // namespace wick::kernels

namespace wick::optim {

/// Parameters that share their options.
template <class Options>
struct Group {
  std::vector<Tensor> parameters;
  Options options = {};
};

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

struct AdamOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
};

struct AdamWOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;
};

struct AdadeltaOptions {
  double lr = 1;
  double rho = 0.9;
  double eps = 1e-6;
  double weight_decay = 0;
};

struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
};

struct MuonOptions {
  /// What multiplies the rate for a matrix of R rows and C columns.
  enum class AdjustLr : uint8_t {
    original,         ///< √max(1, R / C).
    match_rms_adamw,  ///< 0.2 √max(R, C), so that AdamW's rate and weight decay suit it.
  };

  double lr = 1e-3;
  double weight_decay = 0.1;
  double momentum = 0.95;
  bool nesterov = true;
  std::array<double, 3> ns_coefficients = {3.4445, -4.775, 2.0315};
  double eps = 1e-7;
  int ns_steps = 5;
  AdjustLr adjust_lr = AdjustLr::original;
  DType ns_dtype = DType::bfloat16;  ///< Of the Newton–Schulz steps.
  bool renormalize = false;          ///< Whether each step first scales a matrix to the norm √R.
};

/// The options that any rule has. Schedules may change both.
struct RuleOptions {
  double lr = 1e-3;
  double momentum = 0;
};

/// Parameters with the rule that updates them: one of your own, or a built-in one, named by its options.
struct RuleGroup {
  template <std::derived_from<UpdateRule> Rule>
  RuleGroup(std::vector<Tensor> tensors, Rule own_rule, const RuleOptions& rates = {})
      : parameters(std::move(tensors)), rule(std::make_shared<Rule>(std::move(own_rule))), options(rates) {}
  RuleGroup(std::vector<Tensor> tensors, const SGDOptions& sgd);
  RuleGroup(std::vector<Tensor> tensors, const AdamOptions& adam);
  RuleGroup(std::vector<Tensor> tensors, const AdamWOptions& adamw);
  RuleGroup(std::vector<Tensor> tensors, const AdadeltaOptions& adadelta);
  RuleGroup(std::vector<Tensor> tensors, const RMSpropOptions& rmsprop);
  RuleGroup(std::vector<Tensor> tensors, const MuonOptions& muon);

  std::vector<Tensor> parameters;
  std::shared_ptr<UpdateRule> rule;
  RuleOptions options;
};

/// While one lives, the built-in rules of the thread's new optimizers get no state until shard() or its first
/// use. It is for a model whose whole state wouldn't fit on one rank even for that moment.
class [[nodiscard]] DeferredState {
 public:
  /// With false, it does nothing.
  explicit DeferredState(bool active = true);
  ~DeferredState();
  DeferredState(const DeferredState&) = delete;
  DeferredState& operator=(const DeferredState&) = delete;

 private:
  friend class Optimizer;
  static bool& is_active();

  bool previous_;
};

/// Updates parameters from their gradients. The built-in rules but Muon share one launch for all parameters.
/// The subclasses only construct, so an Optimizer can hold any of them by value.
class Optimizer {
 public:
  template <std::derived_from<UpdateRule> Rule>
  Optimizer(std::vector<Tensor> parameters, Rule rule, const RuleOptions& options = {})
      : Optimizer(std::vector{RuleGroup(std::move(parameters), std::move(rule), options)}) {}
  explicit Optimizer(const std::vector<RuleGroup>& groups);
  ~Optimizer();
  Optimizer(Optimizer&&) noexcept;
  Optimizer& operator=(Optimizer&&) noexcept;

  /// Forgets all gradients, at no cost.
  void zero_grad() const;

  /// Updates each parameter that has a gradient, even if it has been frozen since it got that. It never waits
  /// for the device, and can be captured once it has run on the same parameters.
  void step();

  /// From now on, each step first scales the gradients down to a joint 2-norm of at most `max_norm`, as
  /// `clip_grad_norm_` does. 0 turns clipping off. A step that was captured without clipping or scaling stays
  /// without.
  void set_max_grad_norm(double max_norm);

  /// One float32 on the parameters' device: the norm of the latest clipped or scaled step's gradients,
  /// unscaled and before clipping.
  Tensor grad_norm() const;

  /// Those of all groups, in order.
  std::vector<Tensor> parameters() const;

  int groups() const;
  double lr(int group = 0) const;
  /// SGD's momentum, Adam's beta1 or Adadelta's rho.
  double momentum(int group = 0) const;

  /// These take effect in later steps, replayed ones too, and don't wait. They throw during a capture.
  void set_lr(double lr, int group = 0);
  void set_momentum(double momentum, int group = 0);

  /// A collective that leaves each rank only its share of the state. `replicas` is the parameters'
  /// dist::DistributedDataParallel. From now on backward reduce-scatters their gradients, and a step, which
  /// all ranks must make, updates this rank's elements and all-gathers the weights. The results stay the same
  /// to rounding, but only those elements of a parameter's grad() are the ranks' mean.
  void shard(GradientAverager& replicas);
  /// Throws, naming the rule, unless all rules are element-wise. shard() begins with this.
  void check_can_shard() const;
  bool is_sharded() const;

  /// Each parameter's state and count, not copied, and each group's options. Throws if it is sharded.
  NamedTensors state_dict() const;
  /// A copy on the host of what state_dict() would give without sharding. For a sharded optimizer this is a
  /// collective, and only rank 0 gets anything.
  NamedTensors gather_state_dict() const;
  /// Takes tensors on any device, and restores the options too. Throws, having changed nothing, unless they
  /// are of such an optimizer. A sharded one takes the whole state too, and keeps its share; no rank waits.
  void load_state_dict(const NamedTensors& saved);

  /// Such as "SGD(lr=0.01, momentum=0.9)", with the present values.
  std::string describe() const;

 private:
  friend class GradScaler;

  void step(const kernels::LossScaling& scaling, Device scale_device);

  struct State;
  std::unique_ptr<State> state_;
};

class SGD : public Optimizer {
 public:
  explicit SGD(std::vector<Tensor> parameters, const SGDOptions& options = {});
  explicit SGD(const std::vector<Group<SGDOptions>>& groups);
};

class Adam : public Optimizer {
 public:
  explicit Adam(std::vector<Tensor> parameters, const AdamOptions& options = {});
  explicit Adam(const std::vector<Group<AdamOptions>>& groups);
};

/// Adam whose weight decay shrinks the weights directly, instead of joining the gradient.
class AdamW : public Optimizer {
 public:
  explicit AdamW(std::vector<Tensor> parameters, const AdamWOptions& options = {});
  explicit AdamW(const std::vector<Group<AdamWOptions>>& groups);
};

class Adadelta : public Optimizer {
 public:
  explicit Adadelta(std::vector<Tensor> parameters, const AdadeltaOptions& options = {});
  explicit Adadelta(const std::vector<Group<AdadeltaOptions>>& groups);
};

class RMSprop : public Optimizer {
 public:
  explicit RMSprop(std::vector<Tensor> parameters, const RMSpropOptions& options = {});
  explicit RMSprop(const std::vector<Group<RMSpropOptions>>& groups);
};

/// Momentum whose update is made nearly orthogonal (Jordan et al., 2024). Each parameter counts as a matrix
/// with a row for each index of its first dimension, such as a filter. Give vectors to another rule.
class Muon : public Optimizer {
 public:
  explicit Muon(std::vector<Tensor> parameters, const MuonOptions& options = {});
  explicit Muon(const std::vector<Group<MuonOptions>>& groups);
};

}  // namespace wick::optim
