#include <wick/tests/support/catch.h>
#include <wick/tests/support/compare.h>
#include <wick/wick.h>

namespace wick::test {
namespace {

/// Adds `scale` times a tensor to a total in each step, and works out on the host what that should come to.
struct Adder {
  explicit Adder(bool has_changeable_part, int64_t check_every = 100)
      : replayer(
            {.check_every = check_every,
             .changeable_part = has_changeable_part ? std::function<void()>([this] { term(); }) : nullptr,
             .on_eager = [this](const std::string& reason) { reasons.push_back(reason); }}) {}

  Tensor term() { return layer(addend) * scale; }

  void run(int steps, double addend_value = 1) {
    for (int step = 0; step < steps; ++step) {
      scale += growth;
      replayer.run([&] {
        total.add_(term());
        ++calls;
      });
      expected += scale * addend_value;
    }
  }

  Tensor total = Tensor::zeros({}, {.device = Device::cuda});
  Tensor addend = Tensor::ones({}, {.device = Device::cuda});
  nn::ReLU layer;
  double scale = 1, growth = 0, expected = 0;
  int calls = 0;
  std::vector<std::string> reasons;
  Replayer replayer;
};

TEST_CASE("a step is captured anew when its numbers or tensors have changed, and only then") {
  NEEDS_CUDA();
  const bool has_changeable_part = GENERATE(true, false);
  Adder adder(has_changeable_part);
  adder.run(20);
  CHECK(adder.calls == 3);
  adder.replayer.check_next();
  adder.run(20);
  CHECK(adder.calls == 4);

  adder.scale = 2;
  if (!has_changeable_part) adder.replayer.check_next();
  adder.run(20);
  CHECK(adder.replayer.has_graph());
  adder.addend = adder.addend * 4;
  if (!has_changeable_part) adder.replayer.check_next();
  adder.run(20, 4);
  CHECK(adder.replayer.has_graph());
  CHECK(adder.total.item() == adder.expected);
  CHECK(adder.reasons.empty());
}

TEST_CASE("a change that nobody announces is found by the next regular check") {
  NEEDS_CUDA();
  Adder adder(false, 10);
  adder.run(12);
  adder.scale = 2;
  adder.run(20);
  CHECK(adder.total.item() == adder.expected);
}

TEST_CASE("a step that keeps changing, or runs a hook, stays eager and says why") {
  NEEDS_CUDA();
  Adder adder(GENERATE(true, false));
  const bool is_hooked = GENERATE(true, false);
  int hooked = 0;
  if (is_hooked) {
    adder.run(10);
    adder.layer.register_forward_pre_hook([&](Tensor& /*input*/) { ++hooked; });
    adder.replayer.check_next();
  } else {
    adder.growth = 1;
  }
  adder.run(30);
  CHECK(adder.total.item() == adder.expected);
  CHECK(hooked == (is_hooked ? 30 : 0));
  REQUIRE(adder.reasons.size() == 1);
  CHECK(adder.reasons[0].find(is_hooked ? "hook" : "keep changing") != std::string::npos);
}

TEST_CASE("a count on the CPU keeps a step eager") {
  NEEDS_CUDA();
  const Tensor count = Tensor::zeros({});
  Replayer replayer;
  for (int step = 0; step < 8; ++step) replayer.run([&] { count.add_(1); });
  CHECK(count.item() == 8);
}

TEST_CASE("a result that the step keeps follows the replays after a check") {
  NEEDS_CUDA();
  const Tensor count = Tensor::zeros({}, {.device = Device::cuda});
  Tensor doubled;
  Replayer replayer({.check_every = 4});
  for (int step = 1; step <= 20; ++step) {
    replayer.run([&] { doubled = count.add_(1) * 2; });
    CHECK(doubled.item() == 2 * step);
  }
}

}  // namespace
}  // namespace wick::test
