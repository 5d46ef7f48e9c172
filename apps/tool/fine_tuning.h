#pragma once

// What `wick train --weights` chooses from the data, where no flag says it.

#include <cstdint>
#include <string>
#include <vector>

#include <wick/apps/tool/optimizer_flags.h>
#include <wick/apps/trainer/recipe.h>
#include <wick/apps/trainer/support/invocation.h>
#include <wick/apps/trainer/support/model_card.h>

namespace wick::tool {

/// A collective: whether the job's weights, whose card is `theirs`, lack a head for the run's classes.
bool needs_new_head(const trainer::Invocation& job, const trainer::ModelCard& theirs,
                    const trainer::ModelCard& own);

/// Arguments for the batch, the epochs, the rates and the frozen epochs, as far as the job wasn't given them.
std::vector<std::string> fine_tuning_arguments(const trainer::Invocation& job, int64_t samples, bool new_head,
                                               const trainer::Recipe& recipe, const OptimizerFlags& optimizer,
                                               int64_t wanted_steps);

}  // namespace wick::tool
