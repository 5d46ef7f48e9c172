#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <sstream>

#include <wick/apps/trainer/datasets/load_data.h>
#include <wick/apps/trainer/store/checkpoint.h>
#include <wick/apps/trainer/store/migration.h>
#include <wick/apps/trainer/support/json.h>
#include <wick/apps/trainer/support/paths.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/data/file.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

struct Paths {
  explicit Paths(const std::string& folder)
      : next(folder + "/checkpoint.next.safetensors"),
        newest(folder + "/checkpoint.safetensors"),
        previous(folder + "/checkpoint.previous.safetensors"),
        damaged(folder + "/checkpoint.damaged.safetensors") {}

  std::string next, newest, previous, damaged;
};

void move_file(const std::string& from, const std::string& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0)
    fail("can't rename {} to {}: {}", from, to, std::strerror(errno));
}

/// Whether this is the run's set all the same, but was held then and streams now, or the reverse.
bool is_same_set(const StoredRun& run, const std::string& name, const std::string& stored) {
  const data::Dataset* set = name == "training set"     ? &run.train_set
                             : name == "test set"       ? &run.test_set
                             : name == "validation set" ? run.validation_set
                                                        : nullptr;
  return set != nullptr && fits_description(*set, stored, run.settings);
}

/// Checks that a whole checkpoint is of this run, and that the run hasn't been told to end before it.
RunProgress read_progress(const StoredRun& run, const std::string& path, const data::Metadata& metadata) {
  RunProgress progress = parse_progress(path, metadata);
  for (const auto& [name, value] : run.identity) {
    const auto stored = metadata.find("run." + name);  // An older wick may not have had it.
    if (stored != metadata.end() && stored->second != value && !is_same_set(run, name, stored->second)) {
      fail("can't resume from {}: {} is {} there, but {} now", path, name, stored->second, value);
    }
  }

  const Settings& settings = run.settings;
  check(progress.epochs_begun() <= settings.epochs,
        "can't resume from {}: it has reached epoch {}, but --epochs is {}", path, progress.epochs_begun(),
        settings.epochs);
  check(progress.step <= settings.max_steps,
        "can't resume from {}: it has reached step {}, but --max-steps is {}", path, progress.step,
        settings.max_steps);
  return progress;
}

/// `loaded` gets the file's tensors.
RunProgress load_newest(const StoredRun& run, TrainState& state, NamedTensors& loaded) {
  const Paths paths(run.folder);
  std::string damage;
  for (const std::string& path : {paths.newest, paths.previous}) {
    if (!exists(path)) continue;
    data::TensorFile file;
    try {
      file = read_checkpoint_file(path);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      damage += (damage.empty() ? "" : "; ") + std::string(error.what());
      continue;
    }
    RunProgress progress = read_progress(run, path, file.metadata);
    state.load_state_dict(file.tensors);
    loaded = file.tensors;
    if (!damage.empty()) {
      move_file(paths.newest, paths.damaged);  // Or the next checkpoint would keep it instead of this one.
      warn(run.invocation,
           fmt::format("a damaged checkpoint was set aside ({}); going on from {}", damage, path));
    }
    return progress;
  }
  check(damage.empty(), "can't resume, since every checkpoint is damaged: {}", damage);
  return {};
}

}  // namespace

bool holds_a_checkpoint(const std::string& folder) {
  const Paths paths(folder);
  return exists(paths.newest) || exists(paths.previous);
}

void save_checkpoint(const StoredRun& run, const TrainState& state, const RunProgress& progress) {
  NamedTensors tensors = state.state_dict();
  for (auto& [name, tensor] : tensors) tensor = tensor.to(Device::cpu);
  data::Metadata metadata;
  for (const auto& [name, value] : run.identity) metadata["run." + name] = value;
  for (const auto& [name, value] : metadata_of(run, run.data.trained)) metadata["card." + name] = value;

  // The old ones move only once the new one is safe, and a kill between any two lines leaves a whole one.
  const Paths paths(run.folder);
  write_checkpoint_file(paths.next, tensors, metadata, progress);
  data::copy_permissions(paths.newest, paths.next);
  if (exists(paths.newest)) move_file(paths.newest, paths.previous);
  move_file(paths.next, paths.newest);
}

RunProgress resume(const StoredRun& run, TrainState& state) {
  dist::Communicator& ranks = *run.job.ranks;
  RunProgress progress;
  NamedTensors loaded;
  dist::fail_together(ranks, [&] {
    if (run.job.leads()) progress = load_newest(run, state, loaded);
  });
  std::string lines;
  for (const auto& [key, value] : to_metadata(progress)) lines += key + " " + value + "\n";
  std::istringstream received(dist::broadcast_text(ranks, lines));
  data::Metadata metadata;
  for (std::string key; received >> key;) received >> metadata[key];
  progress = parse_progress("the run's progress", metadata);
  if (progress.step > 0) state.broadcast(loaded);
  return progress;
}

std::vector<std::string> checkpoint_paths(const std::string& folder) {
  const Paths paths(folder);
  return {paths.next, paths.damaged, paths.previous, paths.newest};
}

std::optional<data::Metadata> checkpoint_metadata(const std::string& folder) {
  for (const std::string& path : {Paths(folder).newest, Paths(folder).previous}) {
    try {
      return read_checkpoint_file(path).metadata;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): resume() reports the damage.
    }
  }
  return std::nullopt;
}

std::optional<ModelCard> resumed_card(dist::Communicator& ranks, const Settings& settings) {
  if (!settings.resume) return std::nullopt;
  Json stored;
  const std::string folder = ranks.rank() == 0 ? find_run_folder(settings.out, holds_a_checkpoint) : "";
  if (const std::optional<data::Metadata> metadata =
          folder.empty() ? std::nullopt : checkpoint_metadata(folder)) {
    stored = Json::object();
    for (const auto& [key, value] : *metadata) {
      if (key.starts_with("card.")) stored[key.substr(5)] = value;
    }
  }
  stored = Json::parse(dist::broadcast_text(ranks, to_text(stored)));
  if (stored.is_null()) return std::nullopt;
  if (stored.empty()) return card_of_first_release();
  return card_in(stored.get<data::Metadata>(), settings.out);
}

}  // namespace wick::trainer
