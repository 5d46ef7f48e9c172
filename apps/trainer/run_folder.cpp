#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <filesystem>

#include <wick/apps/trainer/run_folder.h>
#include <wick/data/file.h>
#include <wick/data/safetensors.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

namespace fs = std::filesystem;

constexpr const char* kModel = "/model.safetensors";
constexpr const char* kMetrics = "/metrics.jsonl";
constexpr const char* kRecord = "/run.json";
constexpr const char* kTraceStem = "trace-rank";

std::string time_now(const char* format) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::string text(32, '\0');
  text.resize(std::strftime(text.data(), text.size(), format, localtime_r(&now, &local)));
  return text;
}

void make_folder(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  check(!error, "can't make the folder {}: {}", path, error.message());
}

/// JSON has no NaN.
std::string number(double value) { return std::isfinite(value) ? fmt::format("{}", value) : "null"; }

/// The commit of the repository that the working directory is in, if any.
std::string git_commit() {
  std::string commit(64, '\0');
  FILE* git = popen("git rev-parse --verify --quiet HEAD 2>/dev/null", "r");
  if (git == nullptr) return "";
  commit.resize(std::fread(commit.data(), 1, commit.size(), git));
  return pclose(git) == 0 ? commit.substr(0, commit.find('\n')) : "";
}

RunRecord describe(const Run& run, const Learner& learner, const Figures& figures) {
  const Job& job = run.job;
  RunRecord record{.app = job.program,
                   .command = job.command,
                   .settings = job.flags,
                   .tags = job.settings.tags,
                   .model = learner.model->summary(),
                   .optimizer = learner.optimizer.describe(),
                   .scheduler = learner.scheduler ? learner.scheduler->describe() : "",
                   .commit = git_commit(),
                   .ranks = job.ranks->size(),
                   .device = job.device == Device::cuda ? gpu_info().name : "cpu"};
  for (FlagValue& flag : record.settings) {
    if (flag.name == "batch-size") flag.value = run.batch_size;
    if (flag.name == "lr") flag.value = run.lr;
  }
  for (const auto& [key, pattern] : run.recipe.tags) record.tags.try_emplace(key, fill(pattern, figures));
  for (const Tensor& parameter : learner.model->parameters()) record.parameters += parameter.numel();
  return record;
}

/// That of the weights which a resumed run finds in its folder.
std::optional<RunRecord::Result> earlier_result(const std::string& folder) {
  try {
    return read_run_record(folder + kRecord).result;
  } catch (const Error&) {
    return std::nullopt;  // A resume needs only the checkpoint.
  }
}

/// Removes an earlier run's files, and no others.
void clear(const std::string& folder) {
  remove_checkpoints(folder);
  fs::remove(folder + kModel);
  for (const auto& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(kTraceStem) && name.ends_with(".json")) fs::remove(entry);
  }
}

/// The checkpoints go first: without them a resume starts afresh, whatever else is left.
std::string prepare_metrics(const std::string& folder, const Progress& progress) {
  if (progress.step == 0) clear(folder);
  return folder + kMetrics;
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
  const auto holds = [&](const char* file) { return access((folder + file).c_str(), F_OK) == 0; };
  return holds(kModel) || holds(kMetrics) || holds(kRecord) || holds_a_checkpoint(folder);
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

void save_trace(const std::string& folder, int rank, const std::string& trace) {
  make_folder(folder);
  data::write_file(fmt::format("{}/{}{}.json", folder, kTraceStem, rank), trace);
}

RunFolder::RunFolder(const Run& run, const Learner& learner, const Progress& progress, const Figures& figures)
    : run_(run),
      learner_(learner),
      record_(describe(run, learner, figures)),
      metrics_(prepare_metrics(run.folder, progress), progress.metrics_bytes) {
  if (!run.recipe.log_file.empty()) {
    log_.emplace(run.folder + "/" + run.recipe.log_file, progress.step == 0 ? 0 : kUnlimited);
  }
  if (progress.step > 0) record_.result = earlier_result(run.folder);
  write_run_record(run.folder + kRecord, record_);
}

void RunFolder::record_step(const Figures& figures) {
  metrics_.append(fmt::format(
      R"({{"event":"step","epoch":{},"step":{},"loss":{},"accuracy":{},"elapsed":{:.6f}}})", figures.epoch,
      figures.step, number(figures.loss), number(figures.accuracy), figures.seconds));
}

void RunFolder::record_epoch(const Figures& figures, const Progress::Sums& sums) {
  metrics_.append(fmt::format(
      R"({{"event":"epoch","epoch":{},"step":{},"lr":{},"train_loss":{},"train_correct":{},"train_total":{},)"
      R"("train_seconds":{:.6f},"test_loss":{},"test_correct":{},"test_total":{}}})",
      figures.epoch, figures.step, number(learner_.optimizer.lr()), number(figures.train_loss), sums.correct,
      sums.samples, sums.seconds, number(figures.test_loss), figures.correct, figures.total));
}

void RunFolder::log(const std::string& line) {
  if (log_) log_->append(time_now("%Y-%m-%d %H:%M:%S ") + line);
}

void RunFolder::save_checkpoint(Progress progress) {
  progress.metrics_bytes = metrics_.sync();
  trainer::save_checkpoint(run_, learner_, progress);
}

void RunFolder::save_result(const Figures& figures, bool finished) {
  const data::Transform& transform = run_.recipe.transform;
  data::save_safetensors(run_.folder + kModel, learner_.model->state_dict(),
                         {{"model", run_.recipe.name},
                          {"classes", json_list(run_.train_set.classes())},
                          {"mean", fmt::format("[{}]", fmt::join(transform.mean, ","))},
                          {"std", fmt::format("[{}]", fmt::join(transform.std, ","))}});
  record_.finished = finished;
  record_.result = {figures.epoch, figures.step, figures.test_loss, figures.correct, figures.total};
  write_run_record(run_.folder + kRecord, record_);
}

}  // namespace wick::trainer
