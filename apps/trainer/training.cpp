#include <fmt/core.h>

#include <chrono>
#include <cmath>

#include <wick/apps/trainer/epoch_profile.h>
#include <wick/apps/trainer/reporter.h>
#include <wick/apps/trainer/training.h>
#include <wick/core/random.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

/// Under float16 a batch may overflow now and then, and its update is skipped.
constexpr int64_t kMostNonfiniteSteps = 10;

data::Loader training_loader(const Run& run) {
  const Settings& settings = run.job.settings;
  data::Transform transform = run.recipe.transform;
  transform.seed = settings.seed;
  if (settings.no_augment) transform.augment.clear();
  return {run.train_set,
          {.sampling = {.batch_size = run.batch_size,
                        .shuffle = run.recipe.shuffle,
                        .seed = settings.as_written ? 0 : transform.seed,
                        .rank = run.job.ranks->rank(),
                        .ranks = run.job.ranks->size(),
                        .reshuffle = run.recipe.reshuffle,
                        .pad = settings.as_written},
           .transform = transform,
           .device = run.job.device,
           .dtype = run.job.precision,
           .workers = static_cast<int>(settings.workers)}};
}

/// Every rank goes through this in step: it branches only on what all ranks know.
class Training {
 public:
  explicit Training(const Run& run)
      : run_(run),
        settings_(run.job.settings),
        learner_(run),
        loader_(training_loader(run)),
        stepper_(run, learner_, loader_) {
    on_rank_0([&] { lock_ = lock_folder(run.folder); });
    if (settings_.resume) progress_ = resume(run, learner_);
    set_dropout_calls(progress_.dropout_calls);
    on_rank_0([&] {
      reporter_ = std::make_unique<Reporter>(run, learner_, progress_, loader_.sampler().length());
    });
    last_tick_ = Clock::now();
  }

  Outcome go() {
    if (finished() && progress_.position == 0) save_result(evaluate(run_, learner_));
    while (!finished() || progress_.position > 0) {
      train_epoch();
      if (stop_) {
        checkpoint();
        say(fmt::format("Stopped after step {}; --resume --out {} goes on", progress_.step, run_.folder));
        return Outcome::stopped;
      }
      if (!epoch_over()) {  // --max-steps ended it.
        // With the checkpoint first, a resume drops this epoch's record and writes that of the whole epoch.
        checkpoint();
        save_result(score_epoch());
        break;
      }
      const Score score = score_epoch();
      if (learner_.scheduler && !run_.recipe.step_scheduler) learner_.scheduler->step();
      progress_.epoch += 1;
      progress_.position = 0;
      progress_.sums = {};
      checkpoint();
      save_result(score);
    }
    return Outcome::finished;
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool finished() const {
    return progress_.epoch == settings_.epochs || progress_.step == settings_.max_steps;
  }
  bool epoch_over() const { return loader_.done() || (run_.recipe.dry_run && loader_.position() > 0); }

  /// Steps until the epoch ends, the run ends, or a signal comes.
  void train_epoch() {
    loader_.begin_epoch(progress_.epoch, progress_.position);
    tick();
    if (reporter_) reporter_->begin_epoch(progress_);
    EpochProfile profile(run_, [&](const std::string& table) { say(table); });
    // A GPU is still busy with the latest step, so `progress_` runs behind.
    for (int64_t started = progress_.step; started < settings_.max_steps && !epoch_over() && !stop_;) {
      if (run_.recipe.step_scheduler && started > 0) learner_.scheduler->step();
      stepper_.start(profile.after_batch());
      if (stepper_.full()) take_result();
      started += 1;
      if (started % settings_.checkpoint_every == 0 && started < settings_.max_steps && !epoch_over()) {
        catch_up();
        if (!stop_ && progress_.nonfinite_steps == 0) checkpoint();
      }
    }
    catch_up();
  }

  void catch_up() {
    while (!stepper_.idle()) take_result();
  }

  void take_result() {
    const StepResult result = stepper_.take_result();
    stop_ = stop_ || result.stop;
    progress_.step += 1;
    progress_.position = result.position;
    progress_.nonfinite_steps = std::isfinite(result.loss_sum) ? 0 : progress_.nonfinite_steps + 1;
    progress_.sums.loss += result.loss_sum;
    progress_.sums.correct += result.correct;
    progress_.sums.samples += result.samples;
    progress_.sums.seconds += tick();
    if (reporter_) reporter_->end_step(progress_, result);
    if (progress_.nonfinite_steps >= kMostNonfiniteSteps) throw dist::SharedError(divergence("the loss"));
  }

  Score score_epoch() {
    const Score score = evaluate(run_, learner_);
    tick();
    if (reporter_) reporter_->end_epoch(progress_, score);
    return score;
  }

  void checkpoint() {
    progress_.dropout_calls = dropout_calls();
    on_rank_0([&] {
      if (const auto key = learner_.diverged())
        throw Error(divergence(progress_.nonfinite_steps > 0 ? "the loss" : *key));
      reporter_->folder().save_checkpoint(progress_);
    });
    tick();
  }

  void save_result(const Score& score) {
    on_rank_0([&] { reporter_->save_result(progress_, score, finished()); });
  }

  std::string divergence(const std::string& what) const {
    return fmt::format(
        "training has diverged: {} is not finite at step {}. No checkpoint was overwritten; try a lower --lr",
        what, progress_.step);
  }

  void say(const std::string& line) {
    if (reporter_) reporter_->say(line);
  }

  /// If it fails, all ranks do.
  void on_rank_0(const std::function<void()>& work) const {
    dist::fail_together(*run_.job.ranks, [&] {
      if (run_.job.leads()) work();
    });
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
  Learner learner_;
  data::Loader loader_;
  Stepper stepper_;
  Progress progress_;
  bool stop_ = false;
  Clock::time_point last_tick_;
  // Only on rank 0.
  std::shared_ptr<void> lock_;
  std::unique_ptr<Reporter> reporter_;
};

}  // namespace

Outcome train(const Run& run) { return Training(run).go(); }

}  // namespace wick::trainer
