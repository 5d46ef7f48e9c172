#include <algorithm>

#include <wick/apps/trainer/loop/stepper.h>
#include <wick/core/autocast.h>
#include <wick/core/autograd.h>
#include <wick/core/engine/backward.h>
#include <wick/core/graph/modes.h>
#include <wick/dist/exchange.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/range.h>
#include <wick/kernels/runtime/waiting.h>

namespace wick::trainer {
namespace {

/// After so many of a step's batches, a streaming loader waits for the memory of one some way back.
constexpr int64_t kBatchesWithoutWaiting = 2;

/// Comes before a call that would otherwise wait, with no deadline, behind a collective.
void wait_for_gpu(const dist::Communicator& ranks) {
  if (ranks.size() > 1) wait_for_stream();
}

}  // namespace

Stepper::Stepper(const Run& run, TrainState& state, data::Loader& loader, bool has_callback,
                 std::function<void(const std::string&)> on_eager)
    : run_(run),
      state_(state),
      loader_(loader),
      metrics_(run.job.device),
      status_(run.job, metrics_.sums(), state.scaler.enabled() ? state.scaler.current_scale() : Tensor(),
              run.stop_requested),
      replayer_({.changeable_part =
                     has_callback ? std::function([this] { rehearsal_.run(run_, state_); }) : nullptr,
                 .all_agree = [this](bool own) { return dist::on_all_ranks(*run_.job.ranks, own); },
                 .on_eager = std::move(on_eager)}) {}

Stepper::Plan Stepper::plan(bool first, int64_t samples_left) const {
  const int64_t batch = run_.global_batch();
  const int64_t samples = std::min(samples_left, run_.recipe.accumulate * batch);
  const int64_t batches = ceil_div(samples, batch);
  if (!run_.recipe.drop_between_updates) return {.dropped = 0, .batches = batches, .samples = samples};
  const int64_t dropped = first ? 0 : batches - 1;
  return {.dropped = dropped, .batches = 1, .samples = std::min(batch, samples - dropped * batch)};
}

void Stepper::start(int64_t steps, const std::function<void()>& after_batch) {
  const Plan next = plan(loader_.position() == 0, loader_.sampler().length() - loader_.position());
  const bool capturable =
      run_.job.device == Device::cuda && !run_.settings.no_graph && !run_.settings.detect_anomaly &&
      (loader_.capturable() || (loader_.can_stage() && !run_.recipe.drop_between_updates)) &&
      next == plan(false, kUnlimited);
  for (int64_t ahead = 0; capturable && loader_.can_stage() && ahead < next.batches; ++ahead) {
    if (ahead >= kBatchesWithoutWaiting) wait_for_gpu(*run_.job.ranks);
    loader_.stage(ahead);
  }
  const auto step = [&] {
    seed_host_draws_for(run_, steps + 1);
    compute(next, after_batch);
  };
  if (after_batch) replayer_.check_next();  // A profiled step runs eagerly.
  capturable ? replayer_.run(step) : step();
  status_.mark_sent();
  positions_.push_back(std::min(loader_.position(), loader_.sampler().length()));
}

void Stepper::compute(const Plan& plan, const std::function<void()>& after_batch) {
  for (int64_t index = 0; index < plan.dropped; ++index) loader_.skip();
  const Autocast autocast(run_.job.precision);  // All the batches then share one cast of the weights.
  take_scale();
  for (int64_t index = 1; index <= plan.batches; ++index) {
    const bool last = index == plan.batches;
    if (index > kBatchesWithoutWaiting && run_.job.device == Device::cuda && !loader_.capturable())
      wait_for_gpu(*run_.job.ranks);
    const data::Batch batch = loader_.next(plan.samples);
    if (thread_modes.listener != nullptr) rehearsal_.remember(batch);
    learn_from(batch, last);
    if (last && state_.average) state_.average->update();
    if (last) publish();
    if (after_batch) after_batch();
  }
}

void Stepper::publish() {
  // Ranks with different metrics could otherwise start all-reduces of different sizes.
  const Tensor& sums = metrics_.metric_sums();
  if (!compared_sums_ || !compared_sums_->is(sums)) metrics_.require_same_names(*run_.job.ranks);
  compared_sums_ = sums;
  status_.publish(sums);
}

void Stepper::learn_from(const data::Batch& batch, bool ends_step) {
  const auto detection = detect_anomalies(run_, batch, !state_.scaler.enabled());
  const auto watching = registration_.watch(state_);
  Optimizations remaining;
  for (auto& each : state_.optimizations) remaining.push_back(&each);
  Task& task = *state_.task;
  const TaskConnection connection(task, [&](const Tensor& loss, const std::string& name) {
    const auto named = std::ranges::find(state_.optimizations, name, &TrainState::Optimization::name);
    check(named != state_.optimizations.end(), "minimize: the task has no optimizer called \"{}\"", name);
    check(loss.numel() == 1, "minimize: the loss must be one number, but is {}; take its mean()",
          loss.shape());
    std::erase(remaining, &*named);
    metrics_.before_backward(loss);
    minimize(loss, {&*named}, batch, ends_step);
  });
  Tensor loss;
  {
    const Range range("forward", run_.job.device);
    metrics_.begin_batch(batch.size(), batch.weight.part() != nullptr);
    const void* members = dynamic_cast<const void*>(&task);
    const std::string_view now(static_cast<const char*>(members), run_.recipe.task.size);
    const std::string before(now);
    loss = task.loss(state_.model(), batch, metrics_);
    if (now != before) note_host_work("changes a member of its task");
    metrics_.end_batch(loss);
  }
  if (!remaining.empty()) minimize(loss, remaining, batch, ends_step);
}

void Stepper::minimize(const Tensor& loss, const Optimizations& chosen, const data::Batch& batch,
                       bool ends_step) {
  registration_.check(loss);
  if (std::ranges::any_of(chosen, [&](auto* each) { return updated_.contains(each); })) {
    check(accumulating_.empty() || !state_.scaler.enabled(),
          "minimize: in float16, an optimizer can't step twice while another is accumulating gradients; use "
          "bfloat16, or don't accumulate");
    take_scale();
  }
  autograd::PassOptions options{.zero_gradients = batch.size() == 0, .share = batch.weight};
  std::vector<std::shared_ptr<void>> pauses;
  for (TrainState::Optimization* each : chosen) {
    if (accumulating_.insert(each).second) each->optimizer.zero_grad();
    pauses.emplace_back(new auto(each->replicas->no_sync(!ends_step)));
    if (state_.has_added_parts())
      std::ranges::copy(each->optimizer.parameters(), std::back_inserter(options.inputs));
  }
  {
    const Range range("backward", run_.job.device);
    autograd::run_backward(loss.to(DType::float32), loss_gradient(batch.weight).view(loss.shape()), options);
  }
  if (!ends_step) return;
  const Range range("update", run_.job.device);
  for (TrainState::Optimization* each : chosen) {
    state_.scaler.step(each->optimizer);
    accumulating_.erase(each);
    updated_.insert(each);
  }
}

void Stepper::take_scale() {
  const optim::GradScaler& scaler = state_.scaler;
  scaler.update();
  updated_.clear();
  // The first optimizer to step may change the scale, while the others still gather gradients at this one.
  const bool is_shared = scaler.enabled() && state_.optimizations.size() > 1;
  scale_ = is_shared ? scaler.current_scale().clone() : scaler.current_scale();
}

Tensor Stepper::loss_gradient(double weight) {
  if (weight == 1) return scale_;
  // A run has only a few weights, and the steps before the capture meet all of a full step's.
  Tensor& constant = weights_[weight];
  if (!constant.defined()) constant = Tensor::full({}, weight, {.device = run_.job.device});
  return state_.scaler.enabled() ? constant * scale_ : constant;
}

StepResult Stepper::take_result() {
  const StatusChannel::Received status = status_.receive();
  const int64_t position = positions_.front();
  positions_.pop_front();
  try {
    state_.scaler.check_scale(status.loss_scale);
  } catch (const Error& error) {
    throw dist::SharedError(error.what());  // All ranks have the same scale.
  }
  return {position, metrics_.totals(status.sums, status.metrics), status.sums.stops > 0};
}

}  // namespace wick::trainer
