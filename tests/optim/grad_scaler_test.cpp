#include <cmath>

#include <wick/optim/grad_scaler.h>
#include <wick/tests/optim/training.h>

namespace wick::test {
namespace {

constexpr optim::GradScalerOptions kLively = {
    .init_scale = 1000, .growth_factor = 3, .backoff_factor = 0.25, .growth_interval = 2};

struct ScaledTraining {
  Parameters parameters;
  optim::Adam optimizer;
  optim::GradScaler scaler;

  ScaledTraining(Device device, const optim::GradScalerOptions& options,
                 const optim::AdamOptions& adam = kAdam)
      : parameters(make_parameters(device)), optimizer(parameters, adam), scaler(device, options) {}

  void step(const Tensor& loss) {
    optimizer.zero_grad();
    scaler.scale(loss).backward();
    scaler.step(optimizer);
  }
  void step(int number, double factor = 1) { step(loss_of(parameters, number) * factor); }
  double scale() const { return scaler.current_scale().item(); }
};

TEST_CASE("scaling and clipping give PyTorch's scales and weights") {
  ScaledTraining training(EACH_DEVICE(), kLively);
  training.optimizer.set_max_grad_norm(3);
  for (int step = 0; step < kSteps; ++step) {
    training.step(step, step == 3 ? INFINITY : 1);
    CHECK(training.scale() == kPyTorch["scaled_scales"][step]);
  }
  CHECK(close(joined(training.parameters), kPyTorch["scaled"], kRounding));
}

TEST_CASE("one gradient that isn't finite skips the step and halves the scale") {
  const Device device = EACH_DEVICE();
  const double bad = GENERATE(INFINITY, -INFINITY, NAN);
  ScaledTraining training(device, {});
  training.step(0);
  const Tensor weights = joined(training.parameters);
  const NamedTensors state = saved(training.optimizer.state_dict());

  training.step(loss_of(training.parameters, 3) + training.parameters[1][4] * bad);
  CHECK(equal(joined(training.parameters), weights));
  CHECK(same_state(training.optimizer.state_dict(), state));
  CHECK(training.scale() == 32768);
  CHECK(training.scaler.skipped_steps().item() == 1);

  // The bad gradient is still in its slice, but no longer counts.
  training.step(1);
  CHECK(training.scaler.skipped_steps().item() == 1);
}

TEST_CASE("a scale that never helps collapses, and says so") {
  ScaledTraining training(EACH_DEVICE(), {});
  for (int step = 0; step < 31; ++step) training.step(0, INFINITY);
  CHECK_NOTHROW(training.scaler.check_scale(training.scale()));
  for (int step = 0; step < 5; ++step) training.step(0, INFINITY);
  CHECK(training.scale() == 1.0 / 65536);
  CHECK_THROWS_WITH(training.scaler.check_scale(training.scale()), ContainsSubstring("has collapsed"));
}

TEST_CASE("the scale never grows to infinity, and gradients too large to square still count as finite") {
  ScaledTraining training(EACH_DEVICE(), {.init_scale = 0x1p124, .growth_interval = 1});
  for (int step = 0; step < kSteps; ++step) training.step(step);
  CHECK(training.scale() == 0x1p126);
  CHECK(training.scaler.skipped_steps().item() == 0);
  CHECK(close(joined(training.parameters), kPyTorch["adam"], kRounding));
}

TEST_CASE("clipping still works at the largest scale") {
  const Device device = EACH_DEVICE();
  ScaledTraining scaled(device, {.init_scale = 0x1p126});
  ScaledTraining plain(device, {.enabled = false});
  for (ScaledTraining* training : {&scaled, &plain}) {
    training->optimizer.set_max_grad_norm(0.1);
    training->step(0);
  }
  CHECK(close(joined(scaled.parameters), joined(plain.parameters), kRounding));
}

TEST_CASE("Adam leaves a weight alone whose float16 gradient is zero") {
  ScaledTraining training(EACH_DEVICE(), {.init_scale = 1024}, {});
  const Tensor before = joined(training.parameters);
  for (int step = 0; step < 3; ++step) {
    training.step((training.parameters[0].to(DType::float16) * 0).sum().to(DType::float32));
  }
  CHECK(training.scaler.skipped_steps().item() == 0);
  CHECK(equal(joined(training.parameters), before));
}

TEST_CASE("a scaler that isn't enabled changes nothing") {
  ScaledTraining training(EACH_DEVICE(), {.enabled = false});
  const Tensor loss = loss_of(training.parameters, 0);
  CHECK(training.scaler.scale(loss).is(loss));
  for (int step = 0; step < kSteps; ++step) training.step(step);
  CHECK(close(joined(training.parameters), kPyTorch["adam"], kRounding));
  CHECK(training.scaler.state_dict().empty());
}

TEST_CASE("a resumed scaler grows when the first would have") {
  const Device device = EACH_DEVICE();
  ScaledTraining first(device, kLively);
  first.step(0, INFINITY);
  first.step(0);
  ScaledTraining resumed(device, kLively);
  resumed.scaler.load_state_dict(saved(first.scaler.state_dict()));
  resumed.step(1);
  CHECK(resumed.scale() == 750);
  CHECK(resumed.scaler.skipped_steps().item() == 1);
}

TEST_CASE("a scaler names a bad option") {
  using optim::GradScaler;
  CHECK_THROWS_WITH(GradScaler(Device::cpu, {.init_scale = 1e39}), ContainsSubstring("init_scale"));
  CHECK_THROWS_WITH(GradScaler(Device::cpu, {.growth_factor = 1}), ContainsSubstring("growth_factor"));
  CHECK_THROWS_WITH(GradScaler(Device::cpu, {.backoff_factor = 1}), ContainsSubstring("backoff_factor"));
  CHECK_THROWS_WITH(GradScaler(Device::cpu, {.growth_interval = 0}), ContainsSubstring("growth_interval"));
  NEEDS_CUDA();
  optim::SGD optimizer(make_parameters(Device::cuda));
  CHECK_THROWS_WITH(GradScaler(Device::cpu).step(optimizer), ContainsSubstring("the scale is on cpu"));
}

}  // namespace
}  // namespace wick::test
