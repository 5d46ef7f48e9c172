#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <optional>
#include <sstream>
#include <thread>

#include <wick/apps/trainer/cli/common_flags.h>
#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/cli/hardware.h>
#include <wick/apps/trainer/cli/launch.h>
#include <wick/apps/trainer/cli/program.h>
#include <wick/apps/trainer/cli/stored_arguments.h>
#include <wick/apps/trainer/support/passwords.h>
#include <wick/apps/trainer/support/signals.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/dist/exchange.h>
#include <wick/dist/host.h>
#include <wick/dist/launcher.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

/// In a job, each failure starts with a rank and its host: the one that it names, or else this one.
std::string with_origin(const Invocation& job, const std::exception& error) {
  std::string message = error.what();
  const size_t after_rank = message.find_first_not_of("0123456789", 5);
  const bool has_origin = message.starts_with("rank ") && after_rank != message.npos &&
                          message.compare(after_rank, 4, " on ") == 0;
  return !job.ranks || job.ranks->size() == 1 || has_origin
             ? message
             : dist::own_name(job.ranks->rank()) + ": " + message;
}

/// Reports an error that all ranks have met at the same point.
int end_together(const Invocation& job, const std::exception& error, int exit_code) {
  warn(job, with_origin(job, error));
  return exit_code;
}

/// Reports an error of which the other ranks may know nothing, and ends them.
int end_alone(const Invocation& job, const std::exception& error) {
  if (!job.ranks || job.ranks->size() == 1) return end_together(job, error, 1);
  if (job.ranks->local_size() < job.ranks->size()) kill_launcher_after(std::chrono::seconds(7));
  // Often they have the same error, or one that follows from it. The lowest rank goes first, and ends
  // the others within this wait, so the job leaves one message.
  let_signals_end_process();
  std::this_thread::sleep_for(std::chrono::milliseconds(2500) * std::min(job.ranks->rank(), 2));
  print_error(job.program, with_origin(job, error));
  job.ranks->abort(1);
}

/// A collective that adds what rank 0 finds in the run to each rank's flags, and to the command that is
/// recorded.
void take_flags_from_run(const Program& program, const ParsedFlags& parsed, Invocation& job) {
  std::string joined;
  dist::fail_together(*job.ranks, [&] {
    if (!job.leads() || !program.settings.resume) return;
    for (const std::string& word : stored_arguments(program, parsed, job.ranks->size()))
      joined += word + '\0';
  });
  std::istringstream words(dist::broadcast_text(*job.ranks, joined));
  std::vector<std::string> stored;
  for (std::string word; std::getline(words, word, '\0');) stored.push_back(word);
  check_usage(job, [&] { program.add_arguments(stored, job); });
  if (stored.empty()) return;
  job.notes.push_back(printable(fmt::format("Taking from the run: {}", fmt::join(stored, " "))));
}

/// Every program takes that flag, so that a script for a host without a network can give it to all.
std::vector<Flag> with_no_download(const std::vector<Flag>& flags, Settings& settings) {
  if (std::ranges::count(flags, "--no-download", first_name) > 0) return flags;
  return join_flags({flags, common_flags(settings, {"--no-download"})});
}

}  // namespace

void check_usage(const Invocation& job, const std::function<void()>& work) {
  try {
    dist::fail_together(*job.ranks, work);
  } catch (const dist::SharedError& error) {
    throw UsageError(error.what());
  }
}

std::vector<std::string> Program::arguments_in(const std::vector<std::string>& command) const {
  const bool subcommand = command.size() > 1 && name.ends_with(" " + command[1]);
  return {command.begin() + std::min<ptrdiff_t>(subcommand ? 2 : 1, std::ssize(command)), command.end()};
}

void Program::add_arguments(const std::vector<std::string>& arguments, Invocation& job) const {
  if (arguments.empty()) return;
  for (const auto& [flag, values] : parse_flags(name, "", flags, arguments).given) job.given.insert(flag);
  job.command.insert(job.command.end(), arguments.begin(), arguments.end());
}

int Program::run(int argc, const char* const* argv, const std::function<void(Invocation&)>& work) const {
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  Invocation job;
  job.program = name;
  job.command = {argv, argv + argc};
  std::optional<StopSignals> signals;

  try {
    // A wrong flag waits until the ranks have met, so that only one of them reports it.
    ParsedFlags parsed;
    std::exception_ptr wrong_flag;
    const double default_timeout = settings.timeout;
    try {
      parsed = parse_flags(name, description, with_no_download(flags, settings), arguments_in(job.command));
      if (!parsed.help) reconcile(settings);
    } catch (const UsageError&) {
      wrong_flag = std::current_exception();
    }
    if (!wrong_flag && !parsed.help) start_ranks(settings.nproc, job.command, trains);
    job.command = without_passwords(job.command);
    if (const std::string warning = dist::launch_warning(); !warning.empty()) warn(job, warning);

    if (trains) signals.emplace();
    job.ranks = dist::init({.timeout = wrong_flag ? default_timeout : settings.timeout});
    if (trains) let_signals_ask_for_stop();
    check_usage(job, [&] {
      if (wrong_flag) std::rethrow_exception(wrong_flag);
      check_rank_count(settings.nproc, job.ranks->size());
    });
    if (parsed.help) {
      if (job.leads()) fmt::print("{}", *parsed.help);
      return 0;
    }

    job.notes = parsed.notes;
    for (const auto& [flag, values] : parsed.given) job.given.insert(flag);
    if (trains) take_flags_from_run(*this, parsed, job);
    for (std::string& note : choose_hardware(settings, job)) job.notes.push_back(std::move(note));
    job.settings = settings;
    work(job);
    check(std::fflush(stdout) == 0 && std::ferror(stdout) == 0, "can't write to standard output");
    job.ranks->close();
    return 0;
  } catch (const UsageError& error) {
    return end_together(job, error, 2);
  } catch (const dist::SharedError& error) {
    return end_together(job, error, 1);
  } catch (const std::exception& error) {
    return end_alone(job, error);
  }
}

}  // namespace wick::trainer
