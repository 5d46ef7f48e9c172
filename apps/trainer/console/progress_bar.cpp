#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include <wick/apps/trainer/console/progress_bar.h>
#include <wick/apps/trainer/support/terminal.h>

namespace wick::trainer {
namespace {

constexpr int kCells = 16;
constexpr double kSecondsBetweenDraws = 0.1;

}  // namespace

std::string clock_time(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

ProgressBar::ProgressBar() : on_terminal_(writes_to_terminal()) {}

void ProgressBar::begin_epoch(const LogFields& fields) {
  first_seen_ = fields.seen;
  began_ = fields.seconds;
}

void ProgressBar::show(const LogFields& fields) {
  if (!on_terminal_ || (shown_ && fields.seconds - drawn_ < kSecondsBetweenDraws)) return;
  const std::string done(kCells * fields.seen / fields.samples, '#');
  // Without wrapping, so that a narrow terminal cuts the bar instead of scrolling.
  fmt::print("\r\033[?7l{}\033[K\033[?7h", text(fields, fmt::format(" [{:.<{}}]", done, kCells)));
  std::fflush(stdout);
  shown_ = true;
  drawn_ = fields.seconds;
}

void ProgressBar::hide() {
  if (!shown_) return;
  std::fputs("\r\033[K", stdout);
  std::fflush(stdout);
  shown_ = false;
}

std::string ProgressBar::text(const LogFields& fields, const std::string& bar) const {
  const double speed =
      static_cast<double>(fields.seen - first_seen_) / std::max(fields.seconds - began_, 1e-9);
  return fmt::format("Epoch {}/{}{} {:3}%  loss={:.4f}{}  {:.0f} {}/s  {} left", fields.epoch, fields.epochs,
                     bar, 100 * fields.seen / fields.samples, fields.loss,
                     fields.metrics.empty() ? "" : " " + fields.metrics, speed, fields.sample_noun,
                     clock_time(static_cast<double>(fields.samples - fields.seen) / speed));
}

}  // namespace wick::trainer
