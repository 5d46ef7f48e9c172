#pragma once

#include <vector>

#include <wick/apps/tool/tasks/task_kind.h>

namespace wick::tool {

struct Guess {
  int64_t index;
  double score;  ///< A probability, unless the card's scoring is `none`.
};

/// All classes, the likeliest first.
std::vector<Guess> ranked_guesses(const Tensor& logits, const trainer::ModelCard& card);

/// Those up to the `count`th as a text, such as "cat 93.1%, dog 6.2%", and as a JSON list.
Answer list_guesses(const std::vector<Guess>& guesses, int64_t count, const trainer::ModelCard& card);

}  // namespace wick::tool
