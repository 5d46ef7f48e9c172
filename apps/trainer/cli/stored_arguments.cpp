#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/cli/stored_arguments.h>
#include <wick/apps/trainer/store/migration.h>
#include <wick/apps/trainer/store/run_files.h>
#include <wick/apps/trainer/store/run_record.h>
#include <wick/apps/trainer/support/paths.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

/// The other flags, such as --device and --threads, are each job's own.
bool belongs_to_run(const Flag& flag) {
  constexpr std::string_view also[] = {"--data",       "--labels", "--epochs", "--max-steps",
                                       "--batch-size", "--lr",     "--runs",   "--patience",
                                       "--amp",        "--tag",    "--hold-mb"};
  return flag.names.starts_with('-') &&
         (flag.options.scope == Scope::run || std::ranges::count(also, first_name(flag)) > 0);
}

/// Going on without the run's flags could train it past its end.
RunRecord readable_record(const std::string& path) {
  try {
    return read_run_record(path);
  } catch (const Error& error) {
    fail("{}; mend that file, or delete it and give the run's flags again", error.what());
  }
}

/// Makes a value mean in this job what it meant in the run's.
std::string as_meant(const std::string& flag, const std::string& value, const RunRecord& record, int ranks) {
  if (flag == "--layout") return migrated_layout(value);
  if (flag == "--batch-size") {
    const int64_t global = std::stoll(value) * record.ranks;
    return global % ranks == 0 ? std::to_string(global / ranks) : value;
  }
  const std::filesystem::path there = std::filesystem::path(record.directory) / value;
  const bool has_moved = std::filesystem::current_path() != record.directory;
  return (flag == "--data" || flag == "--labels") && has_moved && trainer::exists(there) ? there.string()
                                                                                         : value;
}

}  // namespace

std::vector<std::string> stored_arguments(const Program& program, const ParsedFlags& now, int ranks) {
  const std::string folder = find_run_folder(
      program.settings.out, [](const std::string& path) { return exists(path + kRecordFile); });
  if (folder.empty()) return {};
  const RunRecord record = readable_record(folder + kRecordFile);
  if (record.app != program.name) return {};
  ParsedFlags then;
  try {
    then = parse_flags(program.name, "", program.flags, program.arguments_in(record.command), false);
  } catch (const UsageError&) {
    return {};  // The program's flags have changed, so it needs them again.
  }
  for (const auto& [name, times] : now.given) then.given.erase(name);
  if (now.given.contains("--epochs")) then.given.erase("--max-steps");
  if (now.given.contains("--amp")) then.given.erase("--precision");
  if (now.given.contains("--precision")) then.given.erase("--amp");

  std::vector<std::string> arguments;
  for (const Flag& flag : program.flags) {
    const std::string name = first_name(flag);
    if (!belongs_to_run(flag) || !then.given.contains(name)) continue;
    if (then.given[name].empty()) arguments.push_back(name);
    for (std::vector<std::string> values : then.given[name]) {
      for (std::string& value : values) value = as_meant(name, value, record, ranks);
      arguments.push_back(fmt::format("{}={}", name, fmt::join(values, ",")));
    }
  }
  // The program's own batch sizes are per rank too. One that has none has chosen the run's.
  const bool has_chosen = program.settings.batch_sizes.empty();
  if ((ranks != record.ranks || has_chosen) && !now.given.contains("--batch-size") &&
      !then.given.contains("--batch-size")) {
    std::vector<std::string> sizes;
    sizes.reserve(program.settings.batch_sizes.size());
    for (const int64_t size : program.settings.batch_sizes)
      sizes.push_back(as_meant("--batch-size", std::to_string(size), record, ranks));
    for (const FlagValue& flag : record.settings) {
      if (has_chosen && flag.name == "batch-size")
        sizes.push_back(as_meant("--batch-size", flag.text(), record, ranks));
    }
    arguments.push_back(fmt::format("--batch-size={}", fmt::join(sizes, ",")));
  }
  return arguments;
}

}  // namespace wick::trainer
