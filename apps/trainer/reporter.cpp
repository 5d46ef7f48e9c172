#include <fmt/core.h>

#include <wick/apps/trainer/reporter.h>

namespace wick::trainer {
namespace {

Figures first_figures(const Run& run, int64_t samples) {
  std::string settings;
  for (const FlagValue& flag : run.job.flags) {
    if (flag.given) settings += fmt::format("{}{}={}", settings.empty() ? "" : ", ", flag.name, flag.text());
  }
  return {.settings = settings,
          .batch_size = run.batch_size,
          .lr = run.lr,
          .epochs = run.job.settings.epochs,
          .batches = ceil_div(samples, run.global_batch()),
          .samples = samples};
}

}  // namespace

Reporter::Reporter(const Run& run, const Learner& learner, const Progress& progress, int64_t samples)
    : run_(run), figures_(first_figures(run, samples)), folder_(run, learner, progress, figures_) {
  update(progress);
  say(progress.step == 0 ? fmt::format("Writing to {}", run.folder)
                         : fmt::format("Resuming {} after step {}", run.folder, progress.step));
  print(run.recipe.lines.start);
}

void Reporter::begin_epoch(const Progress& progress) {
  update(progress);
  bar_.begin_epoch(figures_);
}

void Reporter::end_step(const Progress& progress, const StepResult& result) {
  update(progress);
  figures_.loss = result.loss_sum / static_cast<double>(result.samples);
  figures_.accuracy = static_cast<double>(result.correct) / static_cast<double>(result.samples);
  if (progress.step % run_.job.settings.log_interval == 0) {
    folder_.record_step(figures_);
    print(run_.recipe.lines.step);
    if (run_.recipe.lines.step.empty() && !bar_.on_terminal()) say(bar_.plain_line(figures_));
  }
  bar_.show(figures_);
}

void Reporter::end_epoch(const Progress& progress, const Score& score) {
  update(progress);
  update(score);
  figures_.train_loss = progress.sums.loss / static_cast<double>(progress.sums.samples);
  folder_.record_epoch(figures_, progress.sums);
  print(run_.recipe.lines.epoch);
}

void Reporter::save_result(const Progress& progress, const Score& score, bool finished) {
  update(progress);
  update(score);
  folder_.save_result(figures_, finished);
  if (!finished) return;
  print(run_.recipe.lines.end);
  say(fmt::format("Finished with {}/{} test images right ({:.2f}%); the weights are in {}", score.correct,
                  score.total, percent(score.correct, score.total), run_.folder));
}

void Reporter::say(const std::string& line) {
  bar_.hide();
  fmt::print("{}\n", line);
  folder_.log(line);
}

void Reporter::update(const Progress& progress) {
  figures_.epoch = progress.epochs_begun();
  figures_.batch = ceil_div(progress.position, run_.global_batch()) - 1;
  figures_.seen = progress.position;
  figures_.step = progress.step;
  figures_.seconds = progress.seconds;
}

void Reporter::update(const Score& score) {
  figures_.test_loss = score.loss;
  figures_.correct = score.correct;
  figures_.total = score.total;
}

void Reporter::print(const std::string& pattern) {
  if (!pattern.empty()) say(fill(pattern, figures_));
}

}  // namespace wick::trainer
