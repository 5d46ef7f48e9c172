#pragma once

#include <string>
#include <vector>

#include <wick/apps/trainer/flags.h>
#include <wick/apps/trainer/settings.h>

namespace wick::tool {

/// The flags that choose another test set than a run's, or say where that is now.
struct TestSetFlags {
  /// With those of the settings that say how a set is read.
  std::vector<trainer::Flag> flags(trainer::Settings& settings);

  bool choose_runs_own() const { return images.empty() && dataset.empty(); }
  /// Makes the settings name the test set for a model: a run's folder, its model.onnx, or any other source.
  void apply(const std::string& source, trainer::Settings& settings) const;

  std::string data, dataset, images;
  int64_t limit = trainer::kUnlimited;
};

}  // namespace wick::tool
