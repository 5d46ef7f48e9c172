#pragma once

#include <functional>
#include <optional>
#include <string>

#include <wick/apps/trainer/run.h>
#include <wick/core/profiler.h>

namespace wick::trainer {

/// With --profile, profiles the third batch from now on, and writes this rank's trace.
class EpochProfile {
 public:
  EpochProfile(const Run& run, std::function<void(const std::string&)> print_table);

  /// What a step must call after each batch; empty once there is nothing left to profile.
  std::function<void()> after_batch();

 private:
  void report(const Profile& profile);

  const Run& run_;
  std::function<void(const std::string&)> print_table_;
  std::optional<Profiler> profiler_;
  bool reported_ = false;
};

}  // namespace wick::trainer
