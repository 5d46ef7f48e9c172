#pragma once

#include <wick/apps/trainer/loop/train_state.h>

namespace wick::trainer {

/// A collective that scores the model, or its average, in float32: on the validation set if the run has one,
/// and else on the test set. The ranks share the samples, and each counts once. The score of an empty set
/// has no samples and a loss of NaN.
Totals evaluate(const Run& run, TrainState& state);

/// The same for the run's result, on the test set. The model keeps those weights, so training can't go on.
Totals test_result(const Run& run, TrainState& state);

}  // namespace wick::trainer
