#include <vector>

#include <wick/apps/trainer/loop/device_metrics.h>
#include <wick/apps/trainer/loop/evaluation.h>
#include <wick/core/autograd.h>
#include <wick/core/random.h>
#include <wick/data/loader.h>

namespace wick::trainer {
namespace {

/// Returns each batch's sums of the task's metrics. They are kept apart, since a whole set's pixels are more
/// than float32 can count.
std::vector<Tensor> evaluate_batches(const data::Dataset& set, const Run& run, TrainState& state,
                                     DeviceMetrics& metrics) {
  if (set.size() == 0) return {};
  const Job& job = run.job;
  const Recipe& recipe = run.recipe;
  data::Loader loader(
      set, {.sampling = {.batch_size = recipe.test_batch_size > 0 ? recipe.test_batch_size : run.batch_size,
                         .rank = job.ranks->rank(),
                         .ranks = job.ranks->size()},
            .transform = {.mean = recipe.transform.mean, .std = recipe.transform.std},
            .device = job.device,
            .workers = static_cast<int>(run.settings.workers)});

  const auto watch = state.calls.watch(state.model());
  std::vector<Tensor> sums;
  for (const auto& batch : loader.epoch(0)) {
    const auto detection = detect_anomalies(run, batch, true);
    metrics.begin_batch(batch.size(), true);
    metrics.end_batch(state.task->evaluate(state.model(), batch, metrics));
    if (!metrics.metric_sums().defined()) continue;
    sums.push_back(metrics.metric_sums().clone());
    metrics.metric_sums().zero_();
  }
  return sums;
}

/// A collective that adds those up. Later batches may have more of them.
std::vector<double> total_of(const std::vector<Tensor>& batches, dist::Communicator& ranks) {
  if (batches.empty()) return {};
  const Tensor on_host = cat(batches).to(Device::cpu);
  ranks.all_reduce(on_host, dist::Reduction::sum, "the test metrics");
  std::vector<double> total(batches.back().numel());
  const float* next = on_host.data<float>();
  for (const Tensor& batch : batches) {
    for (int64_t index = 0; index < batch.numel(); ++index) total[index] += *next++;
  }
  return total;
}

Totals score_on(const data::Dataset& set, const Run& run, TrainState& state, bool averaged) {
  const Job& job = run.job;
  dist::DistributedDataParallel& replicas = *state.optimizations.front().replicas;
  replicas.broadcast_buffers();
  if (averaged) {
    state.average->swap();
    replicas.broadcast_buffers();
  }
  job.ranks->synchronize(job.device);
  const NoGrad no_grad;
  seed_host_draws_for(run, 0);
  DeviceMetrics metrics(job.device);
  const int64_t calls = dropout_calls();
  state.train(false);
  const std::vector<Tensor> batches = evaluate_batches(set, run, state, metrics);
  state.task->end_epoch(state.model());
  state.train();
  if (averaged) state.average->swap();
  // Noise that a task drew here mustn't change what training draws next.
  if (dropout_calls() != calls) set_dropout_calls(calls);

  job.ranks->synchronize(job.device);
  metrics.require_same_names(*job.ranks);
  const Tensor on_host = metrics.sums().to(Device::cpu);
  job.ranks->all_reduce(on_host, dist::Reduction::sum, "the test score");
  return metrics.totals(*on_host.data<kernels::StepSums>(), total_of(batches, *job.ranks));
}

}  // namespace

Totals evaluate(const Run& run, TrainState& state) {
  return score_on(run.validation_set != nullptr ? *run.validation_set : run.test_set, run, state,
                  state.average.has_value());
}

Totals test_result(const Run& run, TrainState& state) {
  state.take_result_weights();
  return score_on(run.test_set, run, state, false);
}

}  // namespace wick::trainer
