#pragma once

#include <memory>
#include <string>
#include <vector>

#include <wick/apps/trainer/settings.h>
#include <wick/dist/communicator.h>

namespace wick::trainer {

/// One launch of an app, as one of its ranks sees it.
struct Job {
  std::string program;               ///< Such as "wick-mnist".
  std::vector<std::string> command;  ///< As it was typed.
  std::shared_ptr<dist::Communicator> ranks;

  Device device = Device::cpu;
  int gpu = -1;  ///< Among the visible ones.
  DType precision = DType::float32;

  /// Both with the device, precision and threads that were chosen.
  Settings settings;
  std::vector<FlagValue> flags;    ///< The app's own too.
  std::vector<std::string> notes;  ///< For whoever trains: which flags were ignored, and what was chosen.

  /// Whether this is the rank that prints and writes.
  bool leads() const { return ranks->rank() == 0; }
};

}  // namespace wick::trainer
