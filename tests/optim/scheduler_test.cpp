#include <functional>
#include <string>
#include <utility>

#include <wick/optim/scheduler.h>
#include <wick/tests/optim/training.h>

namespace wick::test {
namespace {

using namespace optim;

Optimizer two_groups(double lr = 0.1) {
  const Parameters parameters = make_parameters(Device::cpu);
  return SGD(
      {{{parameters[0]}, {.lr = lr, .momentum = 0.5}}, {{parameters[1]}, {.lr = 0.02, .momentum = 0.5}}});
}

template <class Schedule, class Options>
std::function<Scheduler(Optimizer&)> maker(Options options) {
  return [=](Optimizer& optimizer) -> Scheduler { return Schedule(optimizer, options); };
}

std::vector<std::pair<std::string, std::function<Scheduler(Optimizer&)>>> schedules() {
  const Warmup warmup = {.steps = 3, .start_factor = 0.25};
  return {
      {"step", maker<StepLR>(StepLROptions{.step_size = 3, .gamma = 0.7})},
      {"linear", maker<LinearLR>(LinearLROptions{.steps = 4})},
      {"cosine", maker<CosineAnnealingLR>(CosineAnnealingOptions{.t_max = 9, .eta_min = 0.001})},
      {"warm_step", maker<StepLR>(StepLROptions{.step_size = 2, .gamma = 0.5, .warmup = warmup})},
      {"warm_cosine", maker<CosineAnnealingLR>(CosineAnnealingOptions{.t_max = 8, .warmup = warmup})},
      {"one_cycle", maker<OneCycleLR>(OneCycleOptions{.total_steps = 12})},
      {"one_cycle_linear", maker<OneCycleLR>(OneCycleOptions{.total_steps = 12,
                                                             .pct_start = 0.5,
                                                             .div_factor = 10,
                                                             .final_div_factor = 100,
                                                             .linear = true,
                                                             .cycle_momentum = false})},
  };
}

TEST_CASE("schedules give PyTorch's rates and momenta") {
  for (const auto& each : schedules()) {
    Optimizer optimizer = two_groups();
    Scheduler scheduler = each.second(optimizer);
    auto expected = kPyTorch[each.first].begin();
    for (int step = 0; step < 12; ++step, scheduler.step()) {
      CAPTURE(each.first, step);
      for (const double value : {optimizer.lr(0), optimizer.lr(1), optimizer.momentum(0)}) {
        CHECK(value == Approx(*expected++).epsilon(1e-12).margin(1e-16));
      }
    }
  }
}

TEST_CASE("a resumed schedule goes on with the same bits") {
  for (const auto& each : schedules()) {
    CAPTURE(each.first);
    Optimizer optimizer = two_groups();
    Scheduler scheduler = each.second(optimizer);
    for (int step = 0; step < 5; ++step) scheduler.step();

    Optimizer other = two_groups(0.7);
    Scheduler resumed = each.second(other);
    resumed.load_state_dict(saved(scheduler.state_dict()));
    CHECK(resumed.steps() == 5);
    for (int step = 5; step < 12; ++step, scheduler.step(), resumed.step()) {
      CHECK(other.describe() == optimizer.describe());
    }
  }
}

TEST_CASE("schedules combine, and go on from a rate that was set by hand, also after a resume") {
  struct Row {
    std::vector<std::function<Scheduler(Optimizer&)>> makers;
    int set_before;             ///< The step before which the rate is set to 0.5.
    std::vector<double> rates;  ///< PyTorch 2.13's, after each step.
  };
  const auto warm_steps = [](int64_t steps) {
    return maker<StepLR>(StepLROptions{.step_size = 2, .gamma = 0.5, .warmup = {steps, 0.25}});
  };
  const Row rows[] = {
      {{maker<LinearLR>(LinearLROptions{4, 0.1}),
        maker<CosineAnnealingLR>(CosineAnnealingOptions{10, 0.001})},
       -1,
       {0.0317291401316, 0.0498591674248, 0.0617865010908, 0.0659028142694, 0.0505813381708,
        0.0352598620722}},
      {{maker<StepLR>(StepLROptions{1, 0.5}), maker<StepLR>(StepLROptions{2, 0.25})},
       -1,
       {0.05, 0.00625, 0.003125, 0.000390625, 0.0001953125, 2.44140625e-05}},
      {{maker<CosineAnnealingLR>(CosineAnnealingOptions{3, 0.01})},
       1,
       {0.0775, 0.173333333333, 0.01, 0.0325, 0.0775, 0.1}},
      {{maker<LinearLR>(LinearLROptions{4, 0.25})},
       1,
       {0.04375, 0.714285714286, 0.928571428571, 1.14285714286, 1.14285714286}},
      {{warm_steps(3)}, 1, {0.05, 0.75, 0.1, 0.1, 0.05, 0.05}},
      {{warm_steps(2)}, 2, {0.0625, 0.1, 0.5, 0.25, 0.25, 0.125}},
  };
  const bool resumes = GENERATE(false, true);
  for (const Row& row : rows) {
    Optimizer optimizer = two_groups();
    std::vector<Scheduler> schedulers;
    schedulers.reserve(row.makers.size());
    for (const auto& make : row.makers) schedulers.push_back(make(optimizer));
    for (int step = 0; step < std::ssize(row.rates); ++step) {
      CAPTURE(&row - rows, step, resumes);
      if (step == row.set_before) optimizer.set_lr(0.5);
      for (Scheduler& scheduler : schedulers) {
        if (resumes) scheduler.load_state_dict(saved(scheduler.state_dict()));
        scheduler.step();
      }
      CHECK(optimizer.lr() == Approx(row.rates[step]).epsilon(1e-10));
    }
  }
}

TEST_CASE("one cycle of any length ends at its lowest rate, and then refuses to go on") {
  const int64_t total = GENERATE(1, 2, 10);
  const double share = GENERATE(0.0, 0.1, 0.5);
  Optimizer optimizer = two_groups();
  OneCycleLR scheduler(optimizer, {.total_steps = total, .pct_start = share, .linear = true});
  for (int step = 0; step < total; ++step) scheduler.step();
  CHECK(optimizer.lr() == Approx(0.1 / 25 / 1e4));
  CHECK_THROWS_WITH(scheduler.step(), ContainsSubstring("total_steps is " + std::to_string(total)));
  CHECK(scheduler.steps() == total);
}

TEST_CASE("a linear rise takes five steps unless it is given a number") {
  Optimizer optimizer = two_groups(1);
  LinearLR scheduler(optimizer, {.start_factor = 0.5});
  for (const double expected : {0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.0}) {
    CHECK(optimizer.lr() == Approx(expected));
    scheduler.step();
  }
}

TEST_CASE("one cycle's max_lr is the peak of every group") {
  Optimizer optimizer = two_groups();
  OneCycleLR scheduler(optimizer, {.max_lr = 2, .total_steps = 10});
  for (const double expected : {0.08, 1.04, 2.0}) {
    CHECK(optimizer.lr(0) == Approx(expected));
    CHECK(optimizer.lr(1) == Approx(expected));
    scheduler.step();
  }
}

TEST_CASE("schedules describe themselves and name a bad option") {
  Optimizer optimizer = two_groups();
  CHECK(StepLR(optimizer, {.gamma = 0.7}).describe() == "StepLR(step_size=1, gamma=0.7)");
  CHECK_THROWS_WITH(StepLR(optimizer, {.step_size = 0}), ContainsSubstring("step_size must be at least 1"));
  CHECK_THROWS_WITH(CosineAnnealingLR(optimizer, {}), ContainsSubstring("t_max must be at least 1"));
  CHECK_THROWS_WITH(OneCycleLR(optimizer, {}), ContainsSubstring("total_steps must be at least 1"));
  CHECK_THROWS_WITH(LinearLR(optimizer, {.steps = 2, .start_factor = 2}), ContainsSubstring("start_factor"));
}

}  // namespace
}  // namespace wick::test
