#pragma once

#include <functional>
#include <string>
#include <vector>

#include <wick/apps/trainer/support/invocation.h>

namespace wick::trainer {

/// Any program that runs as one process or as the ranks of a job.
struct Program {
  /// A subcommand's ends in its word, as in "wick train". Its flags follow that.
  std::string name;
  std::string description;
  Settings& settings;  ///< It decides the ranks and the hardware.
  std::vector<Flag> flags;
  /// Whether the work is a run, which heeds stop_requested() and may be resumed. Otherwise signals end it.
  bool trains = false;

  /// A command without the words that name this program.
  std::vector<std::string> arguments_in(const std::vector<std::string>& command) const;

  /// Sets flags as if they had been typed. They join the job's command, where a resume finds them.
  void add_arguments(const std::vector<std::string>& arguments, Invocation& job) const;

  /// The whole of main(): reads the flags, joins the job, chooses the hardware and does the work. Returns the
  /// exit code, having reported any error. It may replace the process or end the job.
  int run(int argc, const char* const* argv, const std::function<void(Invocation&)>& work) const;
};

/// Runs `work`, and turns a failure on any rank into the same UsageError on all.
void check_usage(const Invocation& job, const std::function<void()>& work);

}  // namespace wick::trainer
