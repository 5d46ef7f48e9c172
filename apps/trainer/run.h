#pragma once

#include <string>
#include <vector>

#include <wick/apps/trainer/invocation.h>
#include <wick/apps/trainer/recipe.h>
#include <wick/data/dataset.h>
#include <wick/dist/exchange.h>

namespace wick::trainer {

/// One model's training, from its first weights to its result. A job that sweeps makes several.
struct Run {
  const Invocation& job;
  const Recipe& recipe;
  const data::Dataset &train_set, &test_set;
  int64_t batch_size;  ///< Per rank.
  double lr;
  std::string folder;
  /// All that decides the result, but for how long it goes on. A resume must keep it. The names are
  /// part of the checkpoint's format.
  std::vector<dist::Setting> identity;

  int64_t global_batch() const { return batch_size * job.ranks->size(); }
  /// Padding fills up a batch, and never begins one.
  int64_t epoch_steps() const { return (train_set.size() - 1) / (global_batch() * recipe.accumulate) + 1; }
};

}  // namespace wick::trainer
