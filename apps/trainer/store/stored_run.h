#pragma once

#include <string>
#include <vector>

#include <wick/apps/trainer/datasets/load_data.h>
#include <wick/apps/trainer/loop/run.h>
#include <wick/apps/trainer/support/invocation.h>
#include <wick/dist/exchange.h>

namespace wick::trainer {

/// A run, with what its files say about it besides its results.
struct StoredRun : Run {
  const Invocation& invocation;
  const RunData& data;
  std::string folder;  ///< Empty if it writes no files.
  /// All that decides the result, but for how long it goes on. A resume must keep it. The names are part of
  /// the checkpoint's format.
  std::vector<dist::Setting> identity;
  Tags tags = {};  ///< Those of the settings, and the recipe's with their fields filled in.
};

}  // namespace wick::trainer
