#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <functional>
#include <numeric>
#include <utility>

#include <wick/apps/trainer/loop/device_metrics.h>
#include <wick/core/formula.h>
#include <wick/dist/exchange.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

using kernels::StepSums;

constexpr int64_t kLoss = offsetof(StepSums, loss) / sizeof(float);
constexpr int64_t kSamples = offsetof(StepSums, samples) / sizeof(float);
/// Room for 32 means, so that few tasks ever need more.
constexpr int64_t kLeastMetricSums = 64;

}  // namespace

void check_name(const char* kind, const std::string& name, std::string_view marks) {
  const auto is_allowed = [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           marks.find(c) != marks.npos;
  };
  check(!name.empty() && std::ranges::all_of(name, is_allowed),
        "the name of {} is made of letters, digits and any of {}, but one is \"{}\"", kind, marks, name);
}

DeviceMetrics::DeviceMetrics(Device device)
    : sums_(Tensor::zeros({sizeof(StepSums) / sizeof(float)}, {.device = device})) {}

void DeviceMetrics::begin_batch(int64_t samples, bool has_others) {
  if (has_others) means_.emplace();
  samples_ = samples;
  has_loss_ = false;
}

Tensor DeviceMetrics::place_of(Entry entry) {
  auto found = std::ranges::find_if(
      entries_, [&](const Entry& other) { return other.name == entry.name && other.part == entry.part; });
  if (found != entries_.end()) {
    check(found->kind == entry.kind && found->shape == entry.shape,
          "the metric \"{}\" must be of one kind and shape, but its sums were {} and are now {}", entry.name,
          found->shape, entry.shape);
    return metric_sums_.slice(0, found->begin, found->end);
  }
  check_name("a metric", entry.name, "_-./@");
  check(entry.name != "lr", "the trainer reports \"lr\" itself; give the metric another name");
  entry.begin = entries_.empty() ? 0 : entries_.back().end;
  entry.end =
      entry.begin + std::reduce(entry.shape.begin(), entry.shape.end(), int64_t{1}, std::multiplies()) + 1;
  if (!metric_sums_.defined() || entry.end > metric_sums_.numel()) {
    const auto size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(entry.end)));
    const Tensor old =
        std::exchange(metric_sums_, Tensor::zeros({std::max(size, kLeastMetricSums)}, sums_.options()));
    if (old.defined()) {
      metric_sums_.slice(0, 0, old.numel()).copy_(old);
      outgrown_.push_back(old.zero_());
    }
  }
  entries_.push_back(entry);
  return metric_sums_.slice(0, entry.begin, entry.end);
}

void DeviceMetrics::add(const std::string& name, const Tensor& values) {
  using Input = const Element&;
  static const Formula add_mean("a metric", [](Input sum, Input all_samples, Input mean, Input samples) {
    return std::vector{sum + mean * samples, all_samples + samples};
  });
  static const Formula add_part("a metric", [](Input sum, Input all_counts, Input all_samples, Input mean,
                                               Input count, Input samples) {
    return std::vector{sum + mean * where(count == 0, 1, count), all_counts + count, all_samples + samples};
  });
  check(values.defined(), "the metric \"{}\" is an undefined tensor", name);
  const bool is_loss = name == "loss";
  check(!is_loss || !std::exchange(has_loss_, true), "the task reported a loss twice in one batch");
  const auto samples = static_cast<double>(samples_);
  Tensor mean = values.detach();
  if (samples_ > 0) mean = mean.numel() == 1 ? mean.view({}) : mean.to(DType::float32).mean();

  int part = 0;
  for (const auto& [value, count] :
       means_ ? means_->parts_of(values) : std::vector<autograd::MeanLog::Part>()) {
    const Tensor sums = place_of({name, Entry::Kind::counted_part, {2}, ++part});
    if (samples_ == 0) continue;
    add_part.assign_({sums[0], sums[1], sums[2]}, {sums[0], sums[1], sums[2], value, count, samples});
    mean = mean - value;
  }
  const Tensor sums = is_loss ? sums_.slice(0, kLoss, kSamples + 1) : place_of({name, Entry::Kind::mean});
  if (samples_ > 0) add_mean.assign_({sums[0], sums[-1]}, {sums[0], sums[-1], mean, samples});
}

void DeviceMetrics::add(const std::string& name, const MetricSums& metric) {
  check(metric.sums.defined() && metric.sums.numel() > 0 && metric.value,
        "the metric \"{}\" needs both its sums and a function", name);
  check(name != "loss", "the loss is a mean; give a metric with a function another name");
  const Tensor sums = place_of({name, Entry::Kind::function, metric.sums.shape(), 0, metric.value});
  if (samples_ == 0) return;
  sums.slice(0, 0, -1).view(metric.sums.shape()).add_(metric.sums.detach());
  sums[-1].add_(samples_);
}

Tensor DeviceMetrics::loss_and_correct() {
  check(!std::exchange(has_loss_, true), "the task reported a loss twice in one batch");
  classifies_ = true;
  return sums_.slice(0, kLoss, kSamples + 1);
}

void DeviceMetrics::before_backward(const Tensor& loss) {
  if (means_) means_->remember(loss);
}

void DeviceMetrics::end_batch(const Tensor& loss) {
  check(loss.defined() && loss.numel() == 1, "the task's loss must be one number, but is {}; take its mean()",
        loss.defined() ? to_string(loss.shape()) : "undefined");
  check(!classifies_ || std::ranges::count(entries_, "accuracy", &Entry::name) == 0,
        "the task's loss_and_correct() reports \"accuracy\"; give its own metric another name");
  if (!has_loss_) add("loss", loss);
  means_.reset();
}

Totals DeviceMetrics::totals(const StepSums& sums, const std::vector<double>& metric_sums) const {
  Totals totals{sums.loss, std::llround(sums.correct), std::llround(sums.samples), !classifies_};
  for (const Entry& entry : entries_) {
    if (entry.end > std::ssize(metric_sums)) break;  // A later step has added it.
    const std::vector<double> own(metric_sums.begin() + entry.begin, metric_sums.begin() + entry.end - 1);
    const double samples = metric_sums[entry.end - 1];
    if (samples == 0) continue;
    switch (entry.kind) {
      case Entry::Kind::mean:
        totals.metrics[entry.name].sum += own[0];
        totals.metrics[entry.name].samples = samples;
        break;
      case Entry::Kind::counted_part:
        (entry.name == "loss" ? totals.loss : totals.metrics[entry.name].sum) +=
            own[0] / (own[1] == 0 ? 1 : own[1]) * samples;
        break;
      case Entry::Kind::function: {
        const auto function = [value = entry.value, shape = entry.shape](const std::vector<double>& all) {
          return value(Tensor::from(all, shape));
        };
        totals.functions[entry.name] = {own, function(own), function};
        break;
      }
    }
  }
  return totals;
}

void DeviceMetrics::require_same_names(dist::Communicator& ranks) const {
  std::string list;
  for (const Entry& entry : entries_) {
    list += (list.empty() ? "" : ", ") + std::string(entry.part > 0 ? "a count of " : "") + entry.name +
            (entry.kind == Entry::Kind::function ? " " + to_string(entry.shape) : "");
  }
  dist::require_same(ranks, {{"the list of names", "[" + list + "]"}}, "metrics");
}

}  // namespace wick::trainer
