#include <cmath>
#include <numbers>
#include <utility>

#include <wick/kernels/runtime/check.h>
#include <wick/optim/saved_state.h>
#include <wick/optim/scheduler.h>

namespace wick::optim {
namespace {

using Point = Scheduler::Point;
using Schedule = Scheduler::Schedule;
using Recurrence = std::function<double(int64_t steps, double lr, double base_lr)>;

double ratio(int64_t part, int64_t whole) { return static_cast<double>(part) / static_cast<double>(whole); }

double along_line(double from, double to, double progress) { return from + (to - from) * progress; }

double along_cosine(double from, double to, double progress) {
  return to + (from - to) / 2 * (std::cos(std::numbers::pi * progress) + 1);
}

Schedule after_warmup(const Warmup& warmup, Schedule rest) {
  check(warmup.steps >= 0 && warmup.start_factor >= 0 && warmup.start_factor <= 1,
        "a warm-up needs at least 0 steps and a start_factor from 0 to 1, but has {} and {}", warmup.steps,
        warmup.start_factor);
  return [warmup, rest = std::move(rest)](int64_t steps, double base_lr) {
    if (steps >= warmup.steps) return rest(steps - warmup.steps, base_lr);
    return Point{base_lr * along_line(warmup.start_factor, 1, ratio(steps, warmup.steps))};
  };
}

/// As in PyTorch's SequentialLR, the schedule after a warm-up starts from the first rate, whatever was set.
/// Without one, the rate stays as it is.
Recurrence recurrence_after_warmup(const Warmup& warmup, const Recurrence& rest = nullptr) {
  return [warmup, rest](int64_t steps, double lr, double base_lr) {
    if (steps > warmup.steps) return rest ? rest(steps - warmup.steps, lr, base_lr) : lr;
    if (steps == warmup.steps && rest) return base_lr;
    const auto factor = [&](int64_t at) {
      return along_line(warmup.start_factor, 1, ratio(at, warmup.steps));
    };
    return factor(steps - 1) == 0 ? base_lr * factor(steps) : lr * factor(steps) / factor(steps - 1);
  };
}

std::string describe_warmup(const Warmup& warmup) {
  if (warmup.steps == 0) return "";
  return fmt::format(", warmup=(steps={}, start_factor={})", warmup.steps, warmup.start_factor);
}

Schedule staircase(const StepLROptions& options) {
  check(options.step_size > 0 && options.gamma >= 0,
        "StepLR: step_size must be at least 1 and gamma at least 0, but they are {} and {}",
        options.step_size, options.gamma);
  return after_warmup(options.warmup, [options](int64_t steps, double base_lr) {
    const int64_t drops = steps / options.step_size;
    return Point{base_lr * std::pow(options.gamma, drops)};
  });
}

Recurrence staircase_recurrence(const StepLROptions& options) {
  return recurrence_after_warmup(options.warmup, [options](int64_t steps, double lr, double /*base_lr*/) {
    return steps % options.step_size == 0 ? lr * options.gamma : lr;
  });
}

Recurrence cosine_recurrence(const CosineAnnealingOptions& options) {
  return recurrence_after_warmup(options.warmup, [options](int64_t steps, double lr, double base_lr) {
    const auto share = [&](int64_t at) { return along_cosine(1, 0, ratio(at, options.t_max)); };
    const bool leaves_minimum = (steps - 1) % (2 * options.t_max) == options.t_max;
    if (leaves_minimum) return lr + (base_lr - options.eta_min) * share(steps);
    return options.eta_min + (lr - options.eta_min) * share(steps) / share(steps - 1);
  });
}

Schedule cosine(const CosineAnnealingOptions& options) {
  check(options.t_max > 0 && options.eta_min >= 0,
        "CosineAnnealingLR: t_max must be at least 1 and eta_min at least 0, but they are {} and {}",
        options.t_max, options.eta_min);
  return after_warmup(options.warmup, [options](int64_t steps, double base_lr) {
    return Point{along_cosine(base_lr, options.eta_min, ratio(steps, options.t_max))};
  });
}

Point one_cycle_point(const OneCycleOptions& options, int64_t steps, double max_lr) {
  check(steps <= options.total_steps, "OneCycleLR: this is step {}, but total_steps is {}", steps,
        options.total_steps);
  const auto total = static_cast<double>(options.total_steps);
  const double peak = options.pct_start * total - 1;
  const double last = total - 1;
  // The step that follows the last update stays at the end, where a line would go on below zero.
  const double at = std::min(static_cast<double>(steps), last);
  const bool rising = at <= peak;
  const double progress = rising ? (peak > 0 ? at / peak : 1) : (at - peak) / (last - peak);

  const auto along = options.linear ? along_line : along_cosine;
  const auto cycle = [&](double first, double at_peak, double end) {
    return rising ? along(first, at_peak, progress) : along(at_peak, end, progress);
  };
  const double first_lr = max_lr / options.div_factor;
  Point point{cycle(first_lr, max_lr, first_lr / options.final_div_factor)};
  if (options.cycle_momentum) {
    point.momentum = cycle(options.max_momentum, options.base_momentum, options.max_momentum);
  }
  return point;
}

Schedule one_cycle(const OneCycleOptions& options) {
  check(options.total_steps > 0, "OneCycleLR: total_steps must be at least 1, but is {}",
        options.total_steps);
  check(options.pct_start >= 0 && options.pct_start <= 1,
        "OneCycleLR: pct_start must be from 0 to 1, but is {}", options.pct_start);
  check(options.div_factor > 0 && options.final_div_factor > 0,
        "OneCycleLR: div_factor and final_div_factor must be above 0, but are {} and {}", options.div_factor,
        options.final_div_factor);
  return [options](int64_t steps, double base_lr) {
    return one_cycle_point(options, steps, options.max_lr.value_or(base_lr));
  };
}

std::string describe_cycle(const OneCycleOptions& options) {
  return fmt::format(
      "OneCycleLR({}total_steps={}, pct_start={}, div_factor={}, final_div_factor={}, linear={}{})",
      options.max_lr ? fmt::format("max_lr={}, ", *options.max_lr) : "", options.total_steps,
      options.pct_start, options.div_factor, options.final_div_factor, options.linear,
      options.cycle_momentum
          ? fmt::format(", base_momentum={}, max_momentum={}", options.base_momentum, options.max_momentum)
          : "");
}

}  // namespace

Scheduler::Scheduler(Optimizer& optimizer, Schedule schedule, std::string description)
    : Scheduler(optimizer, std::move(schedule), nullptr, std::move(description)) {}

Scheduler::Scheduler(Optimizer& optimizer, Schedule schedule, Recurrence recurrence, std::string description)
    : optimizer_(&optimizer),
      schedule_(std::move(schedule)),
      recurrence_(std::move(recurrence)),
      description_(std::move(description)) {
  for (int group = 0; group < optimizer.groups(); ++group) base_lrs_.push_back(optimizer.lr(group));
  move_to(0, std::vector<double>(base_lrs_.size(), NAN));
}

double Scheduler::changed_lr(int group) const {
  const double lr = optimizer_->lr(group);
  return recurrence_ && lr != schedule_(steps_, base_lrs_[group]).lr ? lr : NAN;
}

void Scheduler::step() {
  std::vector<double> changed_lrs(base_lrs_.size());
  for (int group = 0; group < optimizer_->groups(); ++group) {
    const double lr = changed_lr(group);
    changed_lrs[group] = std::isnan(lr) ? lr : recurrence_(steps_ + 1, lr, base_lrs_[group]);
  }
  move_to(steps_ + 1, changed_lrs);
}

void Scheduler::move_to(int64_t steps, const std::vector<double>& changed_lrs) {
  for (int group = 0; group < optimizer_->groups(); ++group) {
    const Point point = schedule_(steps, base_lrs_[group]);
    optimizer_->set_lr(std::isnan(changed_lrs[group]) ? point.lr : changed_lrs[group], group);
    if (point.momentum) optimizer_->set_momentum(*point.momentum, group);
  }
  steps_ = steps;
}

NamedTensors Scheduler::state_dict() const {
  NamedTensors state = {{"last_epoch", pack_count(steps_)}};
  for (int group = 0; group < optimizer_->groups(); ++group) {
    state.push_back({fmt::format("base_lrs.{}", group), pack_double(base_lrs_[group])});
    state.push_back({fmt::format("changed_lrs.{}", group), pack_double(changed_lr(group))});
  }
  return state;
}

void Scheduler::load_state_dict(const NamedTensors& saved) {
  NamedTensors unchanged = state_dict();
  for (NamedTensor& entry : unchanged) entry.tensor = pack_double(NAN);
  const NamedTensors state = completed(saved, unchanged, "changed_lrs.");
  check_state(description_, unchanged, state);
  const int64_t steps = read_count(state, "last_epoch");
  check(steps >= 0, "{}: the saved last_epoch is {}, which is below 0", description_, steps);
  Scheduler loaded = *this;  // The schedule may refuse the step.
  std::vector<double> changed_lrs(base_lrs_.size());
  for (size_t group = 0; group < base_lrs_.size(); ++group) {
    loaded.base_lrs_[group] = read_double(state, fmt::format("base_lrs.{}", group));
    changed_lrs[group] = read_double(state, fmt::format("changed_lrs.{}", group));
  }
  loaded.move_to(steps, changed_lrs);
  *this = std::move(loaded);
}

LinearLR::LinearLR(Optimizer& optimizer, const LinearLROptions& options)
    : Scheduler(optimizer,
                after_warmup({options.steps, options.start_factor},
                             [](int64_t /*steps*/, double base_lr) { return Point{base_lr}; }),
                recurrence_after_warmup({options.steps, options.start_factor}),
                fmt::format("LinearLR(steps={}, start_factor={})", options.steps, options.start_factor)) {}

StepLR::StepLR(Optimizer& optimizer, const StepLROptions& options)
    : Scheduler(optimizer, staircase(options), staircase_recurrence(options),
                fmt::format("StepLR(step_size={}, gamma={}{})", options.step_size, options.gamma,
                            describe_warmup(options.warmup))) {}

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, const CosineAnnealingOptions& options)
    : Scheduler(optimizer, cosine(options), cosine_recurrence(options),
                fmt::format("CosineAnnealingLR(t_max={}, eta_min={}{})", options.t_max, options.eta_min,
                            describe_warmup(options.warmup))) {}

OneCycleLR::OneCycleLR(Optimizer& optimizer, const OneCycleOptions& options)
    : Scheduler(optimizer, one_cycle(options), describe_cycle(options)) {}

}  // namespace wick::optim
