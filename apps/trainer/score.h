#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace wick::trainer {

/// Metrics' values, by name.
using MetricValues = std::map<std::string, double>;

/// How a model did on some samples, over all ranks.
struct Score {
  double loss = 0;                 ///< The mean.
  std::optional<int64_t> correct;  ///< For a task that classifies: the samples that were right.
  int64_t total = 0;               ///< All samples. A run without a test set has none.
  MetricValues metrics;            ///< The task's own.

  /// At most 1, and absent unless the task classifies.
  std::optional<double> accuracy() const {
    if (!correct) return std::nullopt;
    return static_cast<double>(*correct) / static_cast<double>(total);
  }
};

}  // namespace wick::trainer
