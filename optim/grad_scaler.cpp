#include <algorithm>
#include <cfloat>

#include <wick/kernels/optimizer/optimizer.h>
#include <wick/kernels/runtime/check.h>
#include <wick/optim/grad_scaler.h>
#include <wick/optim/saved_state.h>

namespace wick::optim {
namespace {

// Places in counts_.
constexpr int kGoodSteps = 0;
constexpr int kSkippedSteps = 1;

}  // namespace

GradScaler::GradScaler(Device device, const GradScalerOptions& options) : options_(options) {
  check(options.min_scale >= FLT_MIN && options.min_scale < options.init_scale &&
            options.init_scale <= kernels::LossScaling::kMaxScale,
        "GradScaler: min_scale and init_scale must rise from 2^-126 to 2^126, but are {} and {}",
        options.min_scale, options.init_scale);
  check(options.growth_factor > 1, "GradScaler: growth_factor must be above 1, but is {}",
        options.growth_factor);
  check(options.backoff_factor > 0 && options.backoff_factor < 1,
        "GradScaler: backoff_factor must be between 0 and 1, but is {}", options.backoff_factor);
  check(options.growth_interval > 0, "GradScaler: growth_interval must be at least 1, but is {}",
        options.growth_interval);
  scale_ = Tensor::full({}, options.enabled ? options.init_scale : 1, {.device = device});
  counts_ = Tensor::zeros({2}, {.dtype = DType::int64, .device = device});
  round_ = Tensor::zeros({2}, {.device = device});
}

Tensor GradScaler::scale(const Tensor& loss) const {
  stepped_->on_latest_loss = false;
  return enabled() ? loss * scale_ : loss;
}

void GradScaler::step(Optimizer& optimizer) {
  if (!enabled()) {
    optimizer.step();
    return;
  }
  if (std::ranges::count(stepped_->in_iteration, optimizer.state_.get()) > 0) update();
  optimizer.step({.scale = scale_.data<float>(),
                  .good_steps = counts_.data<int64_t>() + kGoodSteps,
                  .skipped_steps = counts_.data<int64_t>() + kSkippedSteps,
                  .round = round_.data<float>(),
                  .begins_round = !stepped_->on_latest_loss,
                  .begins_iteration = stepped_->in_iteration.empty(),
                  .growth_factor = options_.growth_factor,
                  .backoff_factor = options_.backoff_factor,
                  .growth_interval = options_.growth_interval,
                  .min_scale = static_cast<float>(options_.min_scale)},
                 scale_.device());
  stepped_->in_iteration.push_back(optimizer.state_.get());
  stepped_->on_latest_loss = true;
  scale_.mark_changed();
}

Tensor GradScaler::skipped_steps() const { return counts_[kSkippedSteps]; }

void GradScaler::check_scale(double scale) const {
  check(!enabled() || scale > static_cast<float>(options_.min_scale),
        "GradScaler: the loss scale has collapsed to {:g} and the gradients still aren't finite, so every "
        "step is skipped; lower the learning rate, or train in bfloat16 or float32",
        scale);
}

NamedTensors GradScaler::state_dict() const {
  if (!enabled()) return {};
  return {{"scale", scale_}, {"growth_tracker", counts_[kGoodSteps]}, {"skipped_steps", skipped_steps()}};
}

void GradScaler::load_state_dict(const NamedTensors& state) {
  check_state("GradScaler", state_dict(), state);
  copy_state(state_dict(), state);
  update();
}

std::string GradScaler::describe() const {
  if (!enabled()) return "GradScaler(enabled=false)";
  return fmt::format("GradScaler(init_scale={}, growth_factor={}, backoff_factor={}, growth_interval={})",
                     options_.init_scale, options_.growth_factor, options_.backoff_factor,
                     options_.growth_interval);
}

}  // namespace wick::optim
