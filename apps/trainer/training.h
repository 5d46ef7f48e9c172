#pragma once

#include <wick/apps/trainer/run.h>

namespace wick::trainer {

enum class Outcome : uint8_t { finished, stopped };

/// The training loop: a collective that takes a run from its start or its checkpoint to its end, or to a stop
/// signal.
Outcome train(const Run& run);

}  // namespace wick::trainer
