#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include <wick/apps/trainer/loop/train_state.h>
#include <wick/layers/module_state.h>

namespace wick::trainer {

/// Finds, in a run's first batch, a trainable layer that a loss depends on but that is no part of the run.
/// Such a layer would be neither trained nor saved.
///
/// Some layers are left out on purpose, as a teacher is. So one passes if it is in evaluation mode, or has an
/// optimizer. One that is outside the models also passes if its weights were loaded, or if it only sees data.
class RegistrationCheck {
 public:
  /// The first time, this watches the thread's calls of modules for as long as its result lives.
  [[nodiscard]] std::shared_ptr<void> watch(const TrainState& state);
  /// Throws if the loss depends on such a layer among those that were seen.
  void check(const Tensor& loss) const;

 private:
  struct Suspect {
    Tensor parameter;
    std::string problem;
  };

  void see(const nn::Module& layer, const nn::Module* caller, const Tensor& input);

  bool has_watched_ = false;
  nn::detail::CallObserver observer_;
  std::set<std::shared_ptr<nn::detail::ModuleState>> modules_;  ///< Those of the run's models.
  std::vector<Suspect> suspects_;
};

}  // namespace wick::trainer
