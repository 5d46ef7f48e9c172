#include <fmt/core.h>

#include <algorithm>

#include <wick/apps/trainer/console/reporter.h>
#include <wick/kernels/runtime/host_device.h>

namespace wick::trainer {
namespace {

/// Such as "mae=0.25 psnr=31.07".
std::string list_of(const MetricValues& metrics) {
  std::string text;
  for (const auto& [name, value] : metrics)
    text += fmt::format("{}{}={:.4g}", text.empty() ? "" : " ", name, value);
  return text;
}

std::string score_text(const Score& score) {
  MetricValues metrics = score.metrics;
  if (score.accuracy()) metrics["accuracy"] = *score.accuracy();
  return fmt::format("loss={:.4g}{}{}", score.loss, metrics.empty() ? "" : " ", list_of(metrics));
}

}  // namespace

void print_mean(const std::vector<Score>& scores) {
  std::vector<double> values;
  values.reserve(scores.size());
  for (const Score& score : scores)
    values.push_back(score.correct ? percent(*score.correct, score.total) : score.loss);
  const Tensor all = Tensor::from(values, {std::ssize(values)});
  const bool classifies = scores.front().correct.has_value();
  fmt::print("Over {} runs, the test {} has a mean of {:.4g}{} and a standard deviation of {:.2g}\n",
             scores.size(), classifies ? "accuracy" : "loss", all.mean().item(), classifies ? "%" : "",
             all.std().item());
}

Reporter::Reporter(const StoredRun& run, RunFolder& folder, const RunProgress& progress)
    : run_(run), folder_(folder), fields_(first_fields(run)) {
  update(progress);
  say(progress.step == 0 ? fmt::format("Writing to {}", run.folder)
                         : fmt::format("Resuming {} after step {}", run.folder, progress.step));
  if (run.job.ranks->size() > 1)
    say(fmt::format("The global batch is {}, of {} on each rank", run.global_batch(), run.batch_size));
  for (const std::string& note : run.data.notes) say(note);
  print(run.recipe.lines.start);
}

void Reporter::begin_epoch(const TrainState& /*state*/, const RunProgress& progress) {
  update(progress);
  bar_.begin_epoch(fields_);
  last_line_ = fields_;
}

void Reporter::end_step(const RunProgress& progress, const Score& step) {
  update(progress);
  fields_.loss = step.loss;
  fields_.accuracy = step.accuracy().value_or(0);
  fields_.metrics = list_of(step.metrics);
  if (progress.step % run_.settings.log_interval == 0) {
    const double speed = static_cast<double>(fields_.seen - last_line_.seen) /
                         std::max(fields_.seconds - last_line_.seconds, 1e-9);
    fields_.speed = run_.recipe.describe_speed ? run_.recipe.describe_speed(speed)
                                               : fmt::format("{:.0f} {}/s", speed, fields_.sample_noun);
    last_line_ = fields_;
    print(run_.recipe.lines.step);
    if (run_.recipe.lines.step.empty() && !bar_.on_terminal()) say(bar_.plain_line(fields_));
  }
  bar_.show(fields_);
}

void Reporter::end_epoch(const RunProgress& progress, const Score& test) {
  update(progress);
  update(test);
  const Score train = progress.totals.score();
  fields_.train_loss = train.loss;
  fields_.train_metrics = list_of(train.metrics);
  print(run_.recipe.lines.epoch);
  const std::string held_out =
      test.total == 0 ? "" : fmt::format("; {} {}", fields_.held_out, score_text(test));
  if (run_.recipe.task && run_.recipe.lines.epoch.empty())
    say(fmt::format("Epoch {}/{}: training {}{}", fields_.epoch, fields_.epochs, score_text(train),
                    held_out));
}

void Reporter::paused(const RunProgress& progress) {
  say(fmt::format("Stopped after step {}; --resume --out {} goes on", progress.step, run_.folder));
}

void Reporter::result(const RunProgress& progress, const Score& test, bool finished) {
  update(progress);
  update(test);
  if (!finished) return;
  print(run_.recipe.lines.end);
  if (test.total == 0) return say(fmt::format("Finished; the weights are in {}", run_.folder));
  const std::string score = test.correct
                                ? fmt::format("{}/{} test {} right ({:.2f}%)", *test.correct, test.total,
                                              fields_.sample_noun, percent(*test.correct, test.total))
                                : "test " + score_text(test);
  if (progress.epoch < run_.settings.epochs && run_.ran_out_of_patience(progress))
    say(fmt::format("Stopping early, since no epoch after epoch {} was better", progress.best.epoch));
  const std::string which = run_.keeps_best(progress) ? fmt::format(" of epoch {}", progress.best.epoch) : "";
  const std::string part = run_.data.test_part.empty() ? "" : ", on " + run_.data.test_part;
  say(fmt::format("Finished with {}{}; the weights{} are in {}", score, part, which, run_.folder));
}

void Reporter::say(const std::string& line) {
  bar_.hide();
  fmt::print("{}\n", line);
  folder_.log(line);
}

void Reporter::update(const RunProgress& progress) {
  fields_.epoch = progress.epochs_begun();
  fields_.batch = ceil_div(progress.position, run_.global_batch()) - 1;
  fields_.seen = progress.position;
  fields_.step = progress.step;
  fields_.seconds = progress.seconds;
}

void Reporter::update(const Score& test) {
  fields_.test_loss = test.loss;
  fields_.correct = test.correct.value_or(0);
  fields_.total = test.total;
  fields_.test_metrics = list_of(test.metrics);
}

void Reporter::print(const std::string& pattern) {
  if (!pattern.empty()) say(fill(pattern, fields_));
}

}  // namespace wick::trainer
