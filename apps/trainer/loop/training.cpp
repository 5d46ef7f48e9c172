#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <optional>

#include <wick/apps/trainer/loop/epoch_profile.h>
#include <wick/apps/trainer/loop/evaluation.h>
#include <wick/apps/trainer/loop/stepper.h>
#include <wick/apps/trainer/loop/training.h>
#include <wick/core/random.h>
#include <wick/dist/exchange.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

/// Under float16 a batch may overflow now and then, and its update is skipped.
constexpr int64_t kMostNonfiniteSteps = 10;

data::Loader training_loader(const Run& run) {
  const Settings& settings = run.settings;
  data::Transform transform = run.recipe.transform;
  transform.seed = settings.seed;
  if (settings.no_augment) transform.augment.clear();
  return {run.train_set,
          {.sampling = run.sampling(),
           .transform = transform,
           .device = run.job.device,
           .dtype = run.job.precision,
           .workers = static_cast<int>(settings.workers)}};
}

/// The number that a goal names, if the score has it.
std::optional<double> value_for(const Goal& goal, const Score& score) {
  if (goal.metric == "loss") return score.loss;
  if (score.metrics.contains(goal.metric)) return score.metrics.at(goal.metric);
  return goal.metric == "accuracy" ? score.accuracy() : std::nullopt;
}

/// For scores of the same samples. NaN is worse than any number.
bool is_better(const Score& score, const Score& best, const Goal& goal) {
  if (goal.metric.empty())
    return score.correct != best.correct ? score.correct > best.correct
                                         : is_better(score, best, lowest("loss"));
  const double own = value_for(goal, score).value_or(NAN);
  const double other = value_for(goal, best).value_or(NAN);
  if (own == other && goal.metric != "loss") return is_better(score, best, lowest("loss"));
  return std::isnan(other) || (goal.is_highest ? own > other : own < other);
}

/// Whether users' code runs after each of a GPU's steps, on any rank.
bool has_callback(const Run& run, const std::vector<Observer*>& observers) {
  return run.job.device == Device::cuda &&
         !dist::on_all_ranks(*run.job.ranks, std::ranges::none_of(observers, &Observer::runs_users_code));
}

/// Every rank goes through this in step: it branches only on what all ranks know.
class Training {
 public:
  Training(TrainState& state, RunProgress start, const std::vector<Observer*>& observers)
      : run_(state.run),
        settings_(run_.settings),
        state_(state),
        observers_(observers),
        loader_(training_loader(run_)),
        stepper_(run_, state_, loader_, has_callback(run_, observers),
                 [this](const std::string& reason) {
                   for (Observer* observer : observers_) observer->stays_eager(reason);
                 }),
        progress_(std::move(start)) {
    set_dropout_calls(progress_.dropout_calls);
  }

  Outcome go() {
    if (finished() && progress_.position == 0) save_result(evaluate(run_, state_).score());
    while (!finished() || progress_.position > 0) {
      train_epoch();
      if (stop_ && !run_.stop_ends_run) {
        checkpoint();
        for (Observer* observer : observers_) observer->paused(progress_);
        return {progress_, test_, stop_};
      }
      if (!epoch_over()) {  // The run ends inside this epoch.
        // With the checkpoint first, a resume drops this epoch's record and writes that of the whole epoch.
        checkpoint();
        save_result(score_epoch());
        break;
      }
      const Score score = score_epoch();
      state_.step_schedulers(Setup::Every::epoch);
      progress_.epoch += 1;
      progress_.position = 0;
      progress_.epoch_seconds = 0;
      progress_.totals = {};
      checkpoint();
      save_result(score);
    }
    state_.take_result_weights();
    return {progress_, test_, stop_};
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool finished() const {
    return progress_.epoch == settings_.epochs || progress_.step == settings_.max_steps || stop_ ||
           run_.ran_out_of_patience(progress_);
  }
  bool epoch_over() const { return loader_.done() || (run_.recipe.dry_run && loader_.position() > 0); }

  /// Steps until the epoch ends, the run ends, or a rank asks to stop.
  void train_epoch() {
    state_.begin_epoch(progress_.epoch);
    const auto watch = state_.calls.watch(state_.model());
    stepper_.check_next_step();
    loader_.begin_epoch(progress_.epoch, progress_.position);
    tick();
    for (Observer* observer : observers_) observer->begin_epoch(state_, progress_);
    EpochProfile profile(run_, [&](const Profile& made) {
      for (Observer* observer : observers_) observer->profiled(made);
    });
    // A GPU is still busy with the latest step, so `progress_` runs behind.
    for (int64_t started = progress_.step; started < settings_.max_steps && !epoch_over() && !stop_;) {
      if (started > 0) state_.step_schedulers(Setup::Every::step);
      stepper_.start(started, profile.after_batch());
      if (stepper_.full()) take_result();
      started += 1;
      if (started % settings_.checkpoint_every == 0 && started < settings_.max_steps && !epoch_over()) {
        catch_up();
        if (!stop_ && progress_.nonfinite_steps == 0) checkpoint();
      }
    }
    catch_up();
    stepper_.metrics().require_same_names(*run_.job.ranks);
  }

  void catch_up() {
    while (!stepper_.idle()) take_result();
  }

  void take_result() {
    const StepResult result = stepper_.take_result();
    stop_ = stop_ || result.stop;
    progress_.step += 1;
    progress_.position = result.position;
    progress_.nonfinite_steps = std::isfinite(result.totals.loss) ? 0 : progress_.nonfinite_steps + 1;
    progress_.totals.add(result.totals);
    progress_.epoch_seconds += tick();
    for (Observer* observer : observers_) observer->end_step(progress_, result.totals.score());
    if (progress_.nonfinite_steps >= kMostNonfiniteSteps) throw dist::SharedError(divergence("the loss"));
    // Several ranks learn of a request with the next step's status.
    if (run_.job.ranks->size() == 1) heed_requests();
  }

  Score score_epoch() {
    const Totals test = evaluate(run_, state_);
    Score score = test.score();
    const Goal& goal = run_.recipe.goal;
    if (!goal.metric.empty() && !value_for(goal, score)) {
      checkpoint();  // With the right name, a resume goes on from here.
      std::string names = score.correct ? "loss, accuracy" : "loss";
      for (const auto& [name, value] : score.metrics) names += ", " + name;
      throw dist::SharedError(
          fmt::format("the recipe's goal is \"{}\", but the evaluation has only {}", goal.metric, names));
    }
    if (progress_.best.step == 0 || is_better(score, progress_.best.test.score(), goal)) {
      progress_.best = {progress_.epochs_begun(), progress_.step, test};
      state_.keep_as_best();
    }
    tick();
    for (Observer* observer : observers_) observer->end_epoch(progress_, score);
    heed_requests();
    return score;
  }

  /// A collective that lets a request to end the run take effect now, without a further step.
  void heed_requests() {
    if (!run_.stop_ends_run) return;
    const Tensor requests = Tensor::full({}, run_.stop_requested() ? 1 : 0);
    run_.job.ranks->all_reduce(requests, dist::Reduction::max, "the requests to stop");
    stop_ = stop_ || requests.item() > 0;
  }

  void checkpoint() {
    progress_.dropout_calls = dropout_calls();
    const auto save = [&] {
      if (const auto key = run_.job.leads() ? state_.diverged() : std::nullopt)
        throw Error(divergence(progress_.nonfinite_steps > 0 ? "the loss" : *key));
      for (Observer* observer : observers_) observer->checkpoint(progress_);
    };
    state_.with_whole_state([&] { dist::fail_together(*run_.job.ranks, save); });
    tick();
  }

  void save_result(const Score& score) {
    test_ = run_.keeps_best(progress_) ? progress_.best.test.score() : score;
    if (run_.validation_set != nullptr && finished()) test_ = test_result(run_, state_).score();
    dist::fail_together(*run_.job.ranks, [&] {
      for (Observer* observer : observers_) observer->result(progress_, test_, finished());
    });
  }

  std::string divergence(const std::string& what) const {
    return fmt::format(
        "training has diverged: {} is not finite at step {}. No checkpoint was overwritten; try a "
        "lower learning rate",
        what, progress_.step);
  }

  /// Adds the time since the last call to the run's, and returns it.
  double tick() {
    const Clock::time_point before = std::exchange(last_tick_, Clock::now());
    const double seconds = std::chrono::duration<double>(last_tick_ - before).count();
    progress_.seconds += seconds;
    return seconds;
  }

  const Run& run_;
  const Settings& settings_;
  TrainState& state_;
  const std::vector<Observer*>& observers_;
  data::Loader loader_;
  Stepper stepper_;
  RunProgress progress_;
  Score test_;
  bool stop_ = false;
  Clock::time_point last_tick_ = Clock::now();
};

}  // namespace

Outcome train(TrainState& state, const RunProgress& start, const std::vector<Observer*>& observers) {
  return Training(state, start, observers).go();
}

}  // namespace wick::trainer
