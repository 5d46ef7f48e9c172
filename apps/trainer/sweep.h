#pragma once

#include <wick/apps/trainer/invocation.h>
#include <wick/apps/trainer/recipe.h>

namespace wick::trainer {

/// Reads the data, checks that all ranks agree on it and on their settings, and trains a run for each pair of
/// a batch size and a rate, until one is stopped by a signal.
void sweep(const Invocation& job, const Recipe& recipe);

}  // namespace wick::trainer
