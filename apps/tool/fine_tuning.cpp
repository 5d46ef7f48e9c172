#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include <wick/apps/tool/fine_tuning.h>
#include <wick/apps/trainer/store/weights.h>
#include <wick/dist/exchange.h>
#include <wick/kernels/runtime/host_device.h>

namespace wick::tool {
namespace {

// `wick train --help` has these rules in words, and docs/reference/performance.md what they were measured on.
constexpr int64_t kWantedEpochSteps = 8, kLeastBatch = 8, kMostBatch = 64;
constexpr int64_t kLeastEpochs = 10, kMostEpochs = 30;
constexpr int64_t kEpochsPerFrozenOne = 5;
constexpr int64_t kBatchOfFullRate = 32;
constexpr double kNewHeadFactor = 10;

}  // namespace

bool needs_new_head(const trainer::Invocation& job, const trainer::ModelCard& theirs,
                    const trainer::ModelCard& own) {
  if (theirs.task != own.task) return true;
  if (job.settings.epochs == 0) return false;  // Such a run only scores the weights.
  if (!theirs.classes.empty()) return theirs.classes != own.classes;
  bool fits = true;
  dist::fail_together(*job.ranks, [&] {
    if (!job.leads()) return;
    const trainer::Weights weights(job.settings.weights, {.offline = job.settings.no_download});
    fits = weights.classes_of(last_layer_of(own)) == std::ssize(own.classes);
  });
  return !dist::on_all_ranks(*job.ranks, fits);
}

std::vector<std::string> fine_tuning_arguments(const trainer::Invocation& job, int64_t samples, bool new_head,
                                               const trainer::Recipe& recipe, const OptimizerFlags& optimizer,
                                               int64_t wanted_steps) {
  std::vector<std::string> arguments;
  if (new_head && !recipe.new_head) arguments.emplace_back("--new-head");
  if (job.settings.epochs == 0) return arguments;
  const auto is_open = [&](const char* flag) { return !job.given.contains(flag); };
  const auto choose = [&](const char* flag, auto value) {
    if (is_open(flag)) arguments.push_back(fmt::format("{}={}", flag, value));
  };

  const int64_t batches_per_step = job.ranks->size() * recipe.accumulate;
  const auto wanted =
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(samples / kWantedEpochSteps)));
  const int64_t batch = is_open("--batch-size")
                            ? std::clamp(wanted / batches_per_step, kLeastBatch, kMostBatch)
                            : job.settings.batch_sizes.front();
  choose("--batch-size", batch);

  int64_t epochs = job.settings.epochs;
  if (is_open("--epochs") && is_open("--schedule-epochs") && is_open("--warmup-epochs")) {
    const int64_t epoch_steps = ceil_div(samples, batch * batches_per_step);
    epochs = std::clamp(ceil_div(wanted_steps, epoch_steps), kLeastEpochs, kMostEpochs);
    choose("--epochs", epochs);
  }

  // Whoever gives a rate has a recipe of their own.
  if (!is_open("--lr")) return arguments;
  // A smaller batch has noisier gradients.
  const auto step_samples = static_cast<double>(std::min(batch * batches_per_step, kBatchOfFullRate));
  choose("--lr", fmt::format("{:.2g}", optimizer.usual_rate() * std::sqrt(step_samples / kBatchOfFullRate)));
  if (!new_head) return arguments;
  choose("--head-lr-factor", kNewHeadFactor);
  if (!recipe.freeze_body) choose("--freeze-epochs", epochs / kEpochsPerFrozenOne);
  return arguments;
}

}  // namespace wick::tool
