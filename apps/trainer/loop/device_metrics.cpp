#include <algorithm>
#include <cmath>
#include <cstddef>

#include <wick/apps/trainer/loop/device_metrics.h>
#include <wick/core/formula.h>
#include <wick/dist/exchange.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

using kernels::StepSums;

constexpr int64_t kLoss = offsetof(StepSums, loss) / sizeof(float);
constexpr int64_t kSamples = offsetof(StepSums, samples) / sizeof(float);
constexpr int64_t kFirstMetric = offsetof(StepSums, metrics) / sizeof(float);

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

void DeviceMetrics::add(const std::string& name, const Tensor& values) {
  static const Formula accumulate(
      "a metric", [](const Element& sum, const Element& count, const Element& mean, const Element& samples) {
        return std::vector{sum + mean * samples, count + samples};
      });
  check(values.defined(), "the metric \"{}\" is an undefined tensor", name);
  int64_t sum = kLoss;
  int64_t count = kSamples;
  if (name == "loss") {
    check(!std::exchange(has_loss_, true), "the task reported a loss twice in one batch");
  } else {
    const int64_t index = std::ranges::find(names_, name) - names_.begin();
    if (index == std::ssize(names_)) {
      check_name("a metric", name, "_-./@");
      check(name != "lr", "the trainer reports \"lr\" itself; give the metric another name");
      check(index < StepSums::kMostMetrics, "a task has at most {} metrics, and \"{}\" is one more",
            StepSums::kMostMetrics, name);
      names_.push_back(name);
    }
    sum = kFirstMetric + 2 * index;
    count = sum + 1;
  }
  const Tensor mean = take_counted_parts(sum, values);
  if (samples_ == 0) return;
  accumulate.assign_({sums_[sum], sums_[count]},
                     {sums_[sum], sums_[count], mean, static_cast<double>(samples_)});
}

Tensor DeviceMetrics::take_counted_parts(int64_t place, const Tensor& values) {
  static const Formula accumulate(
      "a metric", [](const Element& sum, const Element& total, const Element& mean, const Element& count) {
        return std::vector{sum + mean * where(count == 0, 1, count), total + count};
      });
  Tensor rest = values.detach();
  if (samples_ > 0) rest = rest.numel() == 1 ? rest.view({}) : rest.to(DType::float32).mean();
  if (!means_) return rest;
  int order = 0;
  for (const auto& [value, count] : means_->parts_of(values)) {
    auto& [pair, samples] = counted_[{place, order++}];
    if (!pair.defined()) pair = Tensor::zeros({2}, sums_.options());
    if (samples_ == 0) continue;
    accumulate.assign_({pair[0], pair[1]}, {pair[0], pair[1], value, count});
    samples += samples_;
    rest = rest - value;
  }
  return rest;
}

void DeviceMetrics::before_backward(const Tensor& loss) {
  if (means_) means_->remember(loss);
}

void DeviceMetrics::pool_counted_means(dist::Communicator& ranks) {
  static const Formula add_mean(
      "a metric", [](const Element& total, const Element& sum, const Element& count, const Element& samples) {
        return total + sum / where(count == 0, 1, count) * samples;
      });
  if (counted_.empty()) return;
  std::vector<Tensor> pairs;
  for (const auto& [key, part] : counted_) pairs.push_back(part.sum_and_count);
  const Tensor pooled = stack(pairs);
  ranks.all_reduce(pooled, dist::Reduction::sum, "the metrics' counts");
  int64_t row = 0;
  for (const auto& [key, part] : std::exchange(counted_, {})) {
    const Tensor total = sums_[key.first];
    add_mean.assign_({total}, {total, pooled[row][0], pooled[row][1], static_cast<double>(part.samples)});
    ++row;
  }
}

Tensor DeviceMetrics::tally() {
  check(!std::exchange(has_loss_, true), "the task reported a loss twice in one batch");
  classifies_ = true;
  return sums_.slice(0, kLoss, kSamples + 1);
}

void DeviceMetrics::end_batch(const Tensor& loss) {
  check(loss.defined() && loss.numel() == 1, "the task's loss must be one number, but is {}; take its mean()",
        loss.defined() ? to_string(loss.shape()) : "undefined");
  check(!classifies_ || std::ranges::count(names_, "accuracy") == 0,
        "the task's tally reports \"accuracy\"; give its own metric another name");
  if (!has_loss_) add("loss", loss);
  means_.reset();
}

Totals DeviceMetrics::totals(const StepSums& sums) const {
  Totals totals{sums.loss, std::llround(sums.correct), std::llround(sums.samples), !classifies_};
  for (size_t index = 0; index < names_.size(); ++index) {
    const auto [sum, samples] = sums.metrics[index];
    if (samples > 0) totals.metrics[names_[index]] = {sum, samples};
  }
  return totals;
}

void DeviceMetrics::require_same_names(dist::Communicator& ranks) const {
  std::string list;
  for (const std::string& name : names_) list += (list.empty() ? "" : ", ") + name;
  dist::require_same(ranks, {{"the list of names", "[" + list + "]"}}, "metrics");
}

}  // namespace wick::trainer
