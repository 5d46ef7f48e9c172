#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <optional>

#include <wick/apps/trainer/checkpoint.h>
#include <wick/data/checksum.h>
#include <wick/data/safetensors.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

constexpr const char* kFormat = "wick-checkpoint";
constexpr const char* kVersion = "1";

struct Paths {
  explicit Paths(const std::string& folder)
      : next(folder + "/checkpoint.next.safetensors"),
        newest(folder + "/checkpoint.safetensors"),
        previous(folder + "/checkpoint.previous.safetensors"),
        damaged(folder + "/checkpoint.damaged.safetensors") {}

  std::string next, newest, previous, damaged;
};

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

void move_file(const std::string& from, const std::string& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0)
    fail("can't rename {} to {}: {}", from, to, std::strerror(errno));
}

/// Calls `visit(key, number)` for each number of a Progress, for writing and for reading.
template <class AnyProgress, class Visit>
void each_number(AnyProgress& progress, Visit visit) {
  visit("progress.epoch", progress.epoch);
  visit("progress.position", progress.position);
  visit("progress.step", progress.step);
  visit("progress.dropout_calls", progress.dropout_calls);
  visit("progress.nonfinite_steps", progress.nonfinite_steps);
  visit("progress.metrics_bytes", progress.metrics_bytes);
  visit("progress.seconds", progress.seconds);
  visit("epoch.loss", progress.sums.loss);
  visit("epoch.seconds", progress.sums.seconds);
  visit("epoch.correct", progress.sums.correct);
  visit("epoch.samples", progress.sums.samples);
}

std::string checksum_of(const NamedTensors& tensors, const data::Metadata& metadata) {
  uint32_t sum = data::checksum(tensors);
  for (const auto& [key, value] : metadata) {
    if (key != "checksum") sum = data::checksum(fmt::format("{}={}\n", key, value), sum);
  }
  return fmt::format("{:08x}", sum);
}

/// Throws if the file is damaged.
data::TensorFile read_whole(const std::string& path) {
  data::TensorFile file = data::load_safetensors(path);
  const auto stored = file.metadata.find("checksum");
  check(stored != file.metadata.end() && stored->second == checksum_of(file.tensors, file.metadata),
        "{} doesn't match its checksum", path);
  return file;
}

/// Checks that a whole checkpoint is of this run, and that the run hasn't been told to end before it.
Progress read_progress(const Run& run, const std::string& path, data::Metadata& metadata) {
  check(metadata["format"] == kFormat && metadata["version"] == kVersion,
        "{} has the format \"{}\", version {}, but this wick reads only version {} of \"{}\"", path,
        metadata["format"], metadata["version"], kVersion, kFormat);
  for (const auto& [name, value] : run.identity) {
    const auto stored = metadata.find("run." + name);  // An older wick may not have had it.
    if (stored != metadata.end() && stored->second != value) {
      fail("can't resume from {}: {} is {} there, but {} now", path, name, stored->second, value);
    }
  }

  Progress progress;
  each_number(progress, [&](const char* key, auto& number) {
    const std::string& text = metadata[key];
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    check(error == std::errc{} && end == text.data() + text.size() && !(number < 0),
          "{} has a bad {}: \"{}\"", path, key, text);
  });
  const Settings& settings = run.job.settings;
  check(progress.epochs_begun() <= settings.epochs,
        "can't resume from {}: it has reached epoch {}, but --epochs is {}", path, progress.epochs_begun(),
        settings.epochs);
  check(progress.step <= settings.max_steps,
        "can't resume from {}: it has reached step {}, but --max-steps is {}", path, progress.step,
        settings.max_steps);
  return progress;
}

Progress load_newest(const Run& run, Learner& learner) {
  const Paths paths(run.folder);
  std::string damage;
  for (const std::string& path : {paths.newest, paths.previous}) {
    if (!exists(path)) continue;
    data::TensorFile file;
    try {
      file = read_whole(path);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      damage += (damage.empty() ? "" : "; ") + std::string(error.what());
      continue;
    }
    const Progress progress = read_progress(run, path, file.metadata);
    learner.load_state_dict(file.tensors);
    if (!damage.empty()) {
      move_file(paths.newest, paths.damaged);  // Or the next checkpoint would keep it instead of this one.
      fmt::print(stderr, "{}: a damaged checkpoint was set aside ({}); going on from {}\n", run.job.program,
                 damage, path);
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

void save_checkpoint(const Run& run, const Learner& learner, const Progress& progress) {
  NamedTensors tensors = learner.state_dict();
  for (auto& [name, tensor] : tensors) tensor = tensor.to(Device::cpu);
  data::Metadata metadata = {{"format", kFormat}, {"version", kVersion}};
  each_number(progress, [&](const char* key, auto number) { metadata[key] = fmt::format("{}", number); });
  for (const auto& [name, value] : run.identity) metadata["run." + name] = value;
  metadata["checksum"] = checksum_of(tensors, metadata);

  // The old ones move only once the new one is safe, and a kill between any two lines leaves a whole one.
  const Paths paths(run.folder);
  data::save_safetensors(paths.next, tensors, metadata);
  if (exists(paths.newest)) move_file(paths.newest, paths.previous);
  move_file(paths.next, paths.newest);
}

Progress resume(const Run& run, Learner& learner) {
  dist::Communicator& ranks = *run.job.ranks;
  Progress progress;
  dist::fail_together(ranks, [&] {
    if (run.job.leads()) progress = load_newest(run, learner);
  });
  ranks.broadcast(Tensor::wrap(&progress, {sizeof(progress)}, {.dtype = DType::uint8}), 0,
                  "the run's progress");
  if (ranks.size() == 1 || progress.step == 0) return progress;

  NamedTensors state = learner.state_dict();
  for (auto& [name, tensor] : state) {
    tensor = Tensor::empty(tensor.shape(), {.dtype = tensor.dtype()}).copy_(tensor);
    ranks.broadcast(tensor, 0, "the checkpoint");
  }
  if (!run.job.leads()) learner.load_state_dict(state);
  return progress;
}

void remove_checkpoints(const std::string& folder) {
  const Paths paths(folder);
  // Oldest first, so that a kill meanwhile leaves the newest.
  for (const std::string& path : {paths.next, paths.damaged, paths.previous, paths.newest}) {
    if (unlink(path.c_str()) != 0 && errno != ENOENT) fail("can't remove {}: {}", path, std::strerror(errno));
  }
}

}  // namespace wick::trainer
