#include <wick/apps/trainer/cli/common_flags.h>
#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/cli/hardware.h>
#include <wick/apps/trainer/cli/program.h>
#include <wick/apps/trainer/cli/sweep.h>
#include <wick/apps/trainer/fit.h>
#include <wick/apps/trainer/loop/train_state.h>
#include <wick/core/generator.h>
#include <wick/layers/sequential.h>

namespace wick::trainer {
namespace {

/// Puts back what training changes of the calling thread.
class ThreadSettingsGuard {
 public:
  ThreadSettingsGuard() = default;
  ~ThreadSettingsGuard() {
    set_num_threads(threads_);
    math_settings() = math_;
    nn::set_fusion(fusion_);
    generator().rank = rank_;
    generator().ranks = ranks_;
  }
  ThreadSettingsGuard(const ThreadSettingsGuard&) = delete;
  ThreadSettingsGuard& operator=(const ThreadSettingsGuard&) = delete;

 private:
  int threads_ = num_threads();
  MathSettings math_ = math_settings();
  bool fusion_ = nn::fusion_enabled();
  int rank_ = generator().rank, ranks_ = generator().ranks;
};

class CallbackObserver final : public Observer {
 public:
  explicit CallbackObserver(const std::function<Next(const Progress&)>& callback) : callback_(callback) {}

  void begin_epoch(const TrainState& state, const RunProgress& /*progress*/) override {
    model_ = state.models.front().module.get();
  }
  bool runs_users_code() const override { return callback_ != nullptr; }
  void end_step(const RunProgress& progress, const Score& step) override {
    tell(progress, step, std::nullopt);
  }
  void end_epoch(const RunProgress& progress, const Score& test) override {
    tell(progress, progress.totals.score(), test);
  }

  bool stop = false;

 private:
  void tell(const RunProgress& progress, const Score& train, const std::optional<Score>& test) {
    if (callback_ && callback_({progress.epochs_begun(), progress.step, train, test, model_}) == Next::stop)
      stop = true;
  }

  const std::function<Next(const Progress&)>& callback_;
  const nn::Module* model_ = nullptr;
};

void check_settings(Settings& settings) {
  require(settings.batch_sizes.size() == 1 && settings.rates.size() == 1,
          "fit: give one batch size and one rate");
  require(settings.runs == 1, "fit: it makes one run; call it once for each seed");
  require(settings.nproc <= 1, "fit: it can't start ranks; pass it a communicator instead of nproc");
  require(!settings.profile || !settings.out.empty(), "fit: a profile needs a folder as out");
  check_limits(settings);
  reconcile(settings);
}

}  // namespace

FitResult fit(const Recipe& recipe, const Settings& settings,
              const std::function<Next(const Progress&)>& callback,
              std::shared_ptr<dist::Communicator> ranks) {
  const ThreadSettingsGuard guard;
  Invocation job;
  job.ranks = ranks ? std::move(ranks) : std::make_shared<dist::Communicator>();
  job.program = recipe.name.empty() ? "fit" : recipe.name;
  job.embedded = true;
  job.settings = settings;
  check_usage(job, [&] {
    check_settings(job.settings);
    check_recipe(recipe, job.settings);
  });
  if (settings.threads == 0) job.settings.threads = num_threads();
  choose_hardware(job.settings, job);
  job.flags = values_of(all_flags(job.settings));

  CallbackObserver observer(callback);
  return sweep(job, recipe, {[&] { return observer.stop; }, &observer});
}

}  // namespace wick::trainer
