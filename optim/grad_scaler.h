#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <wick/optim/optimizer.h>

namespace wick::optim {

struct GradScalerOptions {
  bool enabled = true;  ///< If not, scale() returns the loss and step() is the optimizer's, at no cost.
  double init_scale = 65536;
  double growth_factor = 2;
  double backoff_factor = 0.5;
  int64_t growth_interval = 2000;
  double min_scale = 1.0 / 65536;  ///< A scale that has fallen to this has collapsed. It falls no further.
};

/// Keeps float16 gradients from underflowing, by PyTorch's rules. Its state and its decisions stay on the
/// device, so a scaled step waits for nothing and can be captured.
///
///     scaler.scale(loss).backward();
///     scaler.step(optimizer);
class GradScaler {
 public:
  explicit GradScaler(Device device, const GradScalerOptions& options = {});

  bool enabled() const { return options_.enabled; }

  /// The loss times the scale.
  Tensor scale(const Tensor& loss) const;

  /// PyTorch's unscale_(), step() and update() in one: unscales the gradients and updates with them. If any
  /// isn't finite, it only lowers the scale.
  ///
  /// Several optimizers may step in turn on the gradients of one scaled loss. Each skips or not by its own
  /// gradients, all unscale by the scale that the loss had, and the scale changes as for a single step.
  /// They may also have a loss each. The scale's growth counts iterations, and one ends when an optimizer
  /// steps again.
  void step(Optimizer& optimizer);
  /// Ends the iteration, and says that later gradients have the present scale. It is needed only by a program
  /// that applies current_scale() itself, since scale() and an optimizer's next step say the same.
  void update() const { *stepped_ = {}; }

  /// The scale, as one float32 on the device. Steps change it in place.
  const Tensor& current_scale() const { return scale_; }
  /// The number of steps skipped so far, as one int64 on the device.
  Tensor skipped_steps() const;

  /// Throws if a value read from current_scale() has collapsed: no scale gives finite gradients.
  void check_scale(double scale) const;

  /// Not copied. Empty if the scaler isn't enabled.
  NamedTensors state_dict() const;
  void load_state_dict(const NamedTensors& state);

  std::string describe() const;

 private:
  GradScalerOptions options_;
  Tensor scale_, counts_, round_;
  struct Stepped {
    std::vector<const void*> in_iteration;  ///< The optimizers that have stepped in this iteration.
    bool on_latest_loss = false;            ///< Whether any has since a loss was scaled.
  };
  std::shared_ptr<Stepped> stepped_ = std::make_shared<Stepped>();
};

}  // namespace wick::optim
