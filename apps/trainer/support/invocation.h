#pragma once

#include <set>
#include <string>
#include <vector>

#include <wick/apps/trainer/job.h>
#include <wick/apps/trainer/settings.h>
#include <wick/apps/trainer/support/flag_value.h>

namespace wick::trainer {

/// A job, with what its command line or its host program asked for.
struct Invocation : Job {
  std::string program;               ///< Such as "wick-mnist".
  std::vector<std::string> command;  ///< As it was typed, but without a mirror's password.

  /// These two have the device, precision and threads that were chosen.
  Settings settings;
  std::vector<FlagValue> flags;    ///< The app's own too.
  std::vector<std::string> notes;  ///< For whoever trains: which flags were ignored, and what was chosen.
  /// Whether a host program called fit(). Then nothing is printed, and only a folder that it named is
  /// written.
  bool embedded = false;
  /// The first names of the flags that were given, or were taken from the run that is resumed.
  std::set<std::string> given;
};

}  // namespace wick::trainer
