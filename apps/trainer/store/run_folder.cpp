#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <filesystem>

#include <wick/apps/trainer/store/run_files.h>
#include <wick/apps/trainer/store/run_folder.h>
#include <wick/apps/trainer/store/weights.h>
#include <wick/apps/trainer/support/paths.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/data/file.h>
#include <wick/data/onnx/save/model_file.h>
#include <wick/data/onnx/save/translation.h>
#include <wick/data/weights.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

namespace fs = std::filesystem;

constexpr const char* kTraceStem = "trace-rank";

std::string time_now(const char* format) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::string text(32, '\0');
  text.resize(std::strftime(text.data(), text.size(), format, localtime_r(&now, &local)));
  return text;
}

double rounded(double seconds) { return std::round(seconds * 1e6) / 1e6; }

/// The commit of the repository that the working directory is in, if any.
std::string git_commit() {
  std::string commit(64, '\0');
  FILE* git = popen("git rev-parse --verify --quiet HEAD 2>/dev/null", "r");
  if (git == nullptr) return "";
  commit.resize(std::fread(commit.data(), 1, commit.size(), git));
  return pclose(git) == 0 ? commit.substr(0, commit.find('\n')) : "";
}

RunRecord record_of(const StoredRun& run, const TrainState& state) {
  const Invocation& job = run.invocation;
  RunRecord record{.app = job.program,
                   .command = job.command,
                   .directory = fs::current_path(),
                   .settings = job.flags,
                   .tags = run.tags,
                   .commit = git_commit(),
                   .ranks = job.ranks->size(),
                   .device = job.device == Device::cuda ? gpu_info().name : "cpu",
                   .data_notes = run.data.notes,
                   .validates = run.validation_set != nullptr};
  for (FlagValue& flag : record.settings) {
    if (flag.name == "batch-size") flag.value = run.batch_size;
    if (flag.name == "lr") flag.value = run.lr;
    if (flag.name == "seed" && run.settings.runs > 1) flag.value = run.settings.seed;
  }
  const auto add = [](std::string& text, const std::string& name, const std::string& description) {
    text += (text.empty() ? "" : "\n") + (name == TrainState::kMain ? "" : name + ": ") + description;
  };
  for (const auto& [name, module] : state.models) {
    add(record.model, name, module->summary());
    for (const Tensor& parameter : module->parameters()) record.parameters += parameter.numel();
  }
  for (const auto& each : state.optimizations) add(record.optimizer, each.name, each.optimizer.describe());
  for (const auto& each : state.schedules) add(record.scheduler, each.name, each.scheduler.describe());
  return record;
}

/// That of the weights which a resumed run finds in its folder.
std::optional<RunRecord::Result> earlier_result(const std::string& folder) {
  try {
    return read_run_record(folder + kRecordFile).result;
  } catch (const Error&) {
    return std::nullopt;  // A resume needs only the checkpoint.
  }
}

std::string model_file(const StoredRun& run, const std::string& name) {
  return run.folder + (name == TrainState::kMain ? kModelFile : "/model." + name + ".safetensors");
}

/// Makes room for a run that begins, and removes nothing. Earlier weights stay until the new ones replace
/// them, and the earlier run's other files wait in a folder until then. The checkpoints go first, since
/// without them a resume starts afresh whatever else is left.
void set_earlier_run_aside(const StoredRun& run) {
  std::vector<std::string> paths = checkpoint_paths(run.folder);
  paths.insert(paths.end(),
               {run.folder + kMetricsFile, run.folder + kRecordFile, run.folder + "/" + run.recipe.log_file});
  for (const auto& entry : fs::directory_iterator(run.folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(kTraceStem) && name.ends_with(".json")) paths.push_back(entry.path());
  }
  int number = 1;
  const auto aside = [&] { return fmt::format("{}{}/{}", run.folder, kEarlierRuns, number); };
  while (trainer::exists(aside())) ++number;
  for (const fs::path path : paths) {
    if (!fs::is_regular_file(path)) continue;
    make_folder(aside());
    fs::rename(path, aside() / path.filename());
  }
}

/// A file that has taken the place of one that was set aside gets its permissions.
void keep_earlier_permissions(const std::string& folder) {
  std::error_code none_was_set_aside;
  for (const auto& entry : fs::recursive_directory_iterator(folder + kEarlierRuns, none_was_set_aside)) {
    if (entry.is_regular_file()) data::copy_permissions(entry.path(), folder / entry.path().filename());
  }
}

std::string prepare_metrics(const StoredRun& run, const RunProgress& progress) {
  if (progress.step == 0) set_earlier_run_aside(run);
  std::string path = run.folder + kMetricsFile;
  if (exists(path)) drop_later_records(path, progress.epoch, progress.step);
  return path;
}

}  // namespace

std::string make_new_folder(const std::string& stem) {
  make_folder(fs::path(stem).parent_path());
  const std::string name = stem + time_now("-%Y%m%d-%H%M%S");
  for (int attempt = 1;; ++attempt) {
    std::string path = attempt == 1 ? name : fmt::format("{}-{}", name, attempt);
    std::error_code error;
    if (fs::create_directory(path, error)) return path;
    check(!error, "can't make the folder {}: {}", path, error.message());
  }
}

bool holds_a_run(const std::string& folder) {
  return exists(folder + kModelFile) || exists(folder + kOnnxFile) || exists(folder + kMetricsFile) ||
         exists(folder + kRecordFile) || holds_a_checkpoint(folder);
}

bool has_lost_its_checkpoints(const std::string& folder) {
  const bool has_weights = exists(folder + kModelFile) || exists(folder + kOnnxFile);
  if (holds_a_checkpoint(folder) || !has_weights || exists(folder + kEarlierRuns)) return false;
  const std::optional<RunRecord::Result> result = earlier_result(folder);
  return !result || result->step > 0;
}

std::shared_ptr<void> lock_folder(const std::string& path) {
  make_folder(path);
  const int descriptor = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  check(descriptor >= 0, "can't open the folder {}: {}", path, std::strerror(errno));
  std::shared_ptr<void> handle(nullptr, [descriptor](void*) { close(descriptor); });
  // A file system without locks gives another error, and goes unguarded.
  const bool taken = flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  check(!taken, "another job is writing to {}", path);
  return handle;
}

void TraceWriter::profiled(const Profile& profile) {
  const int rank = run_.job.ranks->rank();
  make_folder(run_.folder);
  data::write_file(fmt::format("{}/{}{}.json", run_.folder, kTraceStem, rank), profile.chrome_trace(rank));
}

RunFolder::RunFolder(const StoredRun& run, const TrainState& state, const RunProgress& progress)
    : run_(run),
      state_(state),
      record_(record_of(run, state)),
      metrics_(prepare_metrics(run, progress), kUnlimited),
      events_(run.folder, read_records(run.folder + kMetricsFile).records, progress.seconds) {
  if (!run.recipe.log_file.empty()) {
    log_.emplace(run.folder + "/" + run.recipe.log_file, progress.step == 0 ? 0 : kUnlimited);
  }
  if (progress.step > 0) record_.result = earlier_result(run.folder);
  write_run_record(run.folder + kRecordFile, record_);
  keep_earlier_permissions(run.folder);
}

void RunFolder::end_step(const RunProgress& progress, const Score& step) {
  if (progress.step % run_.settings.log_interval != 0) return;
  record(StepRecord{progress.epochs_begun(), progress.step, step.loss, step.accuracy(),
                    rounded(progress.seconds), step.metrics});
}

void RunFolder::end_epoch(const RunProgress& progress, const Score& test) {
  record(EpochRecord{progress.epochs_begun(), progress.step, state_.optimizations.front().optimizer.lr(),
                     progress.totals.score(), rounded(progress.epoch_seconds), test});
}

void RunFolder::record(const Record& record) {
  metrics_.append(to_line(record));
  events_.add(record);
}

void RunFolder::log(const std::string& line) {
  if (log_) log_->append(time_now("%Y-%m-%d %H:%M:%S ") + line);
}

void RunFolder::checkpoint(const RunProgress& progress) {
  metrics_.sync();
  save_checkpoint(run_, state_, progress);
  keep_earlier_permissions(run_.folder);
}

void RunFolder::result(const RunProgress& progress, const Score& test, bool finished) {
  RunRecord::Result now{progress.epochs_begun(), progress.step, test};
  if (run_.keeps_best(progress)) now = {progress.best.epoch, progress.best.step, test};
  // It goes first, so that it never lies beside other weights than its own.
  if (!record_.result || record_.result->step != now.step) onnx::remove_model(run_.folder + kOnnxFile);
  for (const auto& [name, module] : state_.models) {
    data::save_weights(
        model_file(run_, name), state_.result_weights(name),
        {.metadata = name == TrainState::kMain ? metadata_of(run_, run_.data.trained) : data::Metadata()});
  }
  if (!run_.recipe.weights_file.empty())
    data::save_weights(run_.folder + "/" + run_.recipe.weights_file, state_.result_weights(TrainState::kMain),
                       {.metadata = metadata_of(run_, run_.data.trained)});
  for (const auto& [name, contents] : run_.recipe.files) {
    const std::string path = run_.folder + "/" + name;
    contents.empty() ? void(fs::remove(path)) : data::write_file(path, contents);
  }
  if (finished && !exists(run_.folder + kOnnxFile)) write_onnx();
  record_.finished = finished;
  record_.result = now;
  write_run_record(run_.folder + kRecordFile, record_);
  fs::remove_all(run_.folder + kEarlierRuns);
}

void RunFolder::write_onnx() {
  try {
    state_.take_result_weights();
    state_.train(false);
    onnx::write_model(run_.folder + kOnnxFile,
                      onnx::model_of(state_.calls.trace(*state_.models.front().module, run_),
                                     metadata_of(run_, run_.data.trained)),
                      {.permissions_of = run_.folder + kModelFile});
  } catch (const std::exception& error) {
    record_.onnx_failure = error.what();
    warn(run_.invocation, fmt::format("the run has no model.onnx: {}", error.what()));
  }
}

void RunFolder::failed(const std::string& cause) {
  record_.failure = cause;
  try {
    write_run_record(run_.folder + kRecordFile, record_);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first cause is the one to report.
  }
}

}  // namespace wick::trainer
