#pragma once

#include <wick/apps/trainer/learner.h>

namespace wick::trainer {

struct Score {
  double loss;  ///< The mean.
  int64_t correct, total;
};

/// A collective that scores the model on the test set, in float32. The ranks share the images, and each
/// counts once.
Score evaluate(const Run& run, Learner& learner);

}  // namespace wick::trainer
