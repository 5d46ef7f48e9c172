#pragma once

#include <concepts>

#include <wick/apps/trainer/task.h>

namespace wick::trainer {

/// A Task that gets the recipe's model under its own type, and so can use its members and any forward().
///
///     struct Denoising : trainer::TaskFor<Denoiser> {
///       Tensor loss(Denoiser& model, const data::Batch& batch, trainer::Metrics&) override {
///         return nn::mse_loss(model(batch["noisy"], batch["step"]), batch["noise"]);
///       }
///     };
template <std::derived_from<nn::Module> Model>
class TaskFor : public Task {
 public:
  virtual void begin_epoch(Model& /*model*/, int64_t /*epoch*/) {}
  virtual Tensor loss(Model& model, const data::Batch& batch, Metrics& metrics) = 0;
  virtual Tensor evaluate(Model& model, const data::Batch& batch, Metrics& metrics) {
    return loss(model, batch, metrics);
  }
  virtual void end_epoch(Model& /*model*/) {}

 private:
  void begin_epoch(nn::Module& model, int64_t epoch) final { begin_epoch(model.as<Model>(), epoch); }
  Tensor loss(nn::Module& model, const data::Batch& batch, Metrics& metrics) final {
    return loss(model.as<Model>(), batch, metrics);
  }
  Tensor evaluate(nn::Module& model, const data::Batch& batch, Metrics& metrics) final {
    return evaluate(model.as<Model>(), batch, metrics);
  }
  void end_epoch(nn::Module& model) final { end_epoch(model.as<Model>()); }
};

}  // namespace wick::trainer
