#include <fmt/format.h>

#include <wick/apps/trainer/console/log_fields.h>
#include <wick/apps/trainer/datasets/load_data.h>
#include <wick/apps/trainer/store/stored_run.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/host_device.h>

namespace wick::trainer {

LogFields first_fields(const StoredRun& run) {
  std::string settings;
  for (const FlagValue& flag : run.invocation.flags) {
    if (flag.given) settings += fmt::format("{}{}={}", settings.empty() ? "" : ", ", flag.name, flag.text());
  }
  const int64_t samples = run.sampler().length();
  return {.settings = settings,
          .batch_size = run.batch_size,
          .lr = run.lr,
          .epochs = run.settings.epochs,
          .batches = ceil_div(samples, run.global_batch()),
          .samples = samples,
          .sample_noun = sample_noun(run.train_set),
          .held_out = run.validation_set != nullptr ? "validation" : "test"};
}

double percent(int64_t part, int64_t whole) {
  return whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole);
}

std::string fill(const std::string& pattern, const LogFields& fields) {
  using fmt::arg;
  const LogFields& f = fields;
  try {
    return fmt::format(
        fmt::runtime(pattern), arg("settings", f.settings), arg("batch_size", f.batch_size), arg("lr", f.lr),
        arg("epoch", f.epoch), arg("epoch_index", f.epoch - 1), arg("epochs", f.epochs),
        arg("batch", f.batch), arg("batches", f.batches), arg("seen", f.seen), arg("samples", f.samples),
        arg("percent", percent(f.seen, f.samples)), arg("step", f.step), arg("loss", f.loss),
        arg("accuracy", f.accuracy), arg("train_loss", f.train_loss), arg("test_loss", f.test_loss),
        arg("correct", f.correct), arg("total", f.total), arg("test_percent", percent(f.correct, f.total)),
        arg("seconds", f.seconds), arg("metrics", f.metrics), arg("train_metrics", f.train_metrics),
        arg("test_metrics", f.test_metrics), arg("held_out", f.held_out), arg("speed", f.speed));
  } catch (const fmt::format_error& error) {
    fail("the recipe's pattern \"{}\" can't be filled: {}", pattern, error.what());
  }
}

}  // namespace wick::trainer
