#include <fmt/format.h>

#include <wick/apps/trainer/figures.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {

double percent(int64_t part, int64_t whole) {
  return whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole);
}

std::string fill(const std::string& pattern, const Figures& figures) {
  using fmt::arg;
  const Figures& f = figures;
  try {
    return fmt::format(fmt::runtime(pattern), arg("settings", f.settings), arg("batch_size", f.batch_size),
                       arg("lr", f.lr), arg("epoch", f.epoch), arg("epoch_index", f.epoch - 1),
                       arg("epochs", f.epochs), arg("batch", f.batch), arg("batches", f.batches),
                       arg("seen", f.seen), arg("samples", f.samples),
                       arg("percent", percent(f.seen, f.samples)), arg("step", f.step), arg("loss", f.loss),
                       arg("accuracy", f.accuracy), arg("train_loss", f.train_loss),
                       arg("test_loss", f.test_loss), arg("correct", f.correct), arg("total", f.total),
                       arg("test_percent", percent(f.correct, f.total)), arg("seconds", f.seconds));
  } catch (const fmt::format_error& error) {
    fail("the recipe's pattern \"{}\" can't be filled: {}", pattern, error.what());
  }
}

}  // namespace wick::trainer
