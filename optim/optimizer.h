#pragma once

#include <memory>
#include <string>
#include <vector>

#include <wick/core/tensor.h>

namespace wick::kernels {
struct UpdateSettings;
struct LossScaling;
enum class UpdateRule : uint8_t;
}  // namespace wick::kernels

namespace wick::optim {

/// Parameters that share their options.
template <class Options>
struct Group {
  std::vector<Tensor> parameters;
  Options options = {};
};

/// Updates parameters from their gradients, all in one launch. The subclasses only construct, so an Optimizer
/// can hold any of them by value. Making one packs the parameters into an Arena: move the model first.
class Optimizer {
 public:
  ~Optimizer();
  Optimizer(Optimizer&&) noexcept;
  Optimizer& operator=(Optimizer&&) noexcept;

  /// Forgets all gradients, at no cost.
  void zero_grad() const;

  /// Updates each parameter that isn't frozen and has a gradient. It never waits for the device, and can be
  /// captured once it has run on the same parameters.
  void step();

  /// From now on, updates use gradients scaled down to a joint 2-norm of at most `max_norm`, as after
  /// `clip_grad_norm_`. The stored gradients stay as they are. 0 turns clipping off. A step that was captured
  /// without clipping or scaling stays without.
  void set_max_grad_norm(double max_norm);

  /// One float32 on the parameters' device: the norm of the latest clipped or scaled step's gradients,
  /// unscaled and before clipping.
  Tensor grad_norm() const;

  int groups() const;
  double lr(int group = 0) const;
  /// SGD's momentum, Adam's beta1 or Adadelta's rho.
  double momentum(int group = 0) const;

  /// These take effect in later steps, replayed ones too, and don't wait. They throw during a capture.
  void set_lr(double lr, int group = 0);
  void set_momentum(double momentum, int group = 0);

  /// The running averages and counts, not copied, and each group's rate and momentum.
  NamedTensors state_dict() const;
  /// Takes tensors on any device. Throws, having changed nothing, unless they are of such an optimizer.
  void load_state_dict(const NamedTensors& state);

  /// Such as "SGD(lr=0.01, momentum=0.9)", with the present values.
  std::string describe() const;

 private:
  friend class SGD;
  friend class Adam;
  friend class AdamW;
  friend class Adadelta;
  friend class GradScaler;
  Optimizer(kernels::UpdateRule rule, const std::vector<Group<kernels::UpdateSettings>>& groups);
  void step(const kernels::LossScaling& scaling, Device scale_device);

  struct State;
  std::unique_ptr<State> state_;
};

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

class SGD : public Optimizer {
 public:
  explicit SGD(std::vector<Tensor> parameters, const SGDOptions& options = {});
  explicit SGD(const std::vector<Group<SGDOptions>>& groups);
};

struct AdamOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
};

class Adam : public Optimizer {
 public:
  explicit Adam(std::vector<Tensor> parameters, const AdamOptions& options = {});
  explicit Adam(const std::vector<Group<AdamOptions>>& groups);
};

struct AdamWOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;
};

/// Adam whose weight decay shrinks the weights directly, instead of joining the gradient.
class AdamW : public Optimizer {
 public:
  explicit AdamW(std::vector<Tensor> parameters, const AdamWOptions& options = {});
  explicit AdamW(const std::vector<Group<AdamWOptions>>& groups);
};

struct AdadeltaOptions {
  double lr = 1;
  double rho = 0.9;
  double eps = 1e-6;
  double weight_decay = 0;
};

class Adadelta : public Optimizer {
 public:
  explicit Adadelta(std::vector<Tensor> parameters, const AdadeltaOptions& options = {});
  explicit Adadelta(const std::vector<Group<AdadeltaOptions>>& groups);
};

}  // namespace wick::optim
