#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include <wick/apps/trainer/score.h>

namespace wick::trainer {

/// Sums over samples, from which a Score follows.
struct Totals {
  struct Metric {
    double sum = 0, samples = 0;
  };
  /// A metric that is a function of its sums.
  struct Function {
    std::vector<double> sums;
    double value = 0;  ///< A checkpoint has this, but not the function.
    std::function<double(const std::vector<double>&)> function;
  };

  double loss = 0;
  int64_t correct = 0, samples = 0;
  bool unclassified = false;  ///< Whether the task counts no right answers, so that `correct` means nothing.
  std::map<std::string, Metric> metrics;
  std::map<std::string, Function> functions;

  void add(const Totals& more) {
    loss += more.loss;
    correct += more.correct;
    samples += more.samples;
    unclassified = more.unclassified;
    for (const auto& [name, metric] : more.metrics) {
      metrics[name].sum += metric.sum;
      metrics[name].samples += metric.samples;
    }
    for (const auto& [name, metric] : more.functions) {
      Function& own = functions[name];
      own.sums.resize(metric.sums.size());
      for (size_t i = 0; i < own.sums.size(); ++i) own.sums[i] += metric.sums[i];
      own.value = metric.function(own.sums);
    }
  }

  Score score() const {
    Score score{.loss = loss / static_cast<double>(samples), .total = samples};
    if (!unclassified) score.correct = correct;
    for (const auto& [name, metric] : metrics) score.metrics[name] = metric.sum / metric.samples;
    for (const auto& [name, metric] : functions) score.metrics[name] = metric.value;
    return score;
  }
};

/// How far a run has come: all that a resume needs besides the TrainState's tensors. None of it depends on
/// the number of ranks.
struct RunProgress {
  int64_t epoch = 0;     ///< The number of complete epochs.
  int64_t position = 0;  ///< In the next one, counting all ranks' samples.
  int64_t step = 0;
  int64_t dropout_calls = 0;
  int64_t nonfinite_steps = 0;  ///< In a row, up to the latest.
  double seconds = 0;

  // Of the epoch so far.
  double epoch_seconds = 0;
  Totals totals;

  /// The evaluation with the best test score. Its step is 0 until there is one.
  struct Best {
    int64_t epoch = 0, step = 0;
    Totals test;
  } best;

  int64_t epochs_begun() const { return epoch + (position > 0 ? 1 : 0); }
};

}  // namespace wick::trainer
