#include <wick/apps/trainer/fit.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/compare.h>
#include <wick/tests/support/seeded.h>
#include <wick/wick.h>

namespace wick::trainer {
namespace {

/// The ways in which host code may change what a step does.
enum class Change : uint8_t { none, epoch_member, hook, step_member, callback, own_backward };

struct Changing : Task {
  Changing(Change kind, const double* number) : change(kind), outside(number) {}

  void begin_epoch(nn::Module& model, int64_t epoch) override {
    if (change == Change::epoch_member || change == Change::own_backward)
      factor = 1 + static_cast<double>(epoch);
    if (change == Change::hook && epoch == 1)
      model.register_forward_hook([](const Tensor&, Tensor& output) { output = output * 2; });
  }

  Tensor loss(nn::Module& model, const data::Batch& batch, Metrics& /*metrics*/) override {
    if (change == Change::step_member) factor += 0.05;
    const Tensor output = model(batch["x"]);
    if (change != Change::own_backward) return (output * (factor * *outside) - batch["y"]).square().mean();
    // Only the closure holds the number, so the forward pass is the same in every epoch.
    const auto backward = [scale = factor](const Tensor& gradient, autograd::Gradients& inputs) {
      inputs.add(0, gradient * scale);
    };
    return (autograd::record("scale_gradient", output.detach(), {output}, backward) - batch["y"])
        .square()
        .mean();
  }

  Change change;
  const double* outside;
  double factor = 1;
};

Tensor weights_after(Change change, bool no_graph) {
  double outside = 1;
  const Recipe recipe{
      .model = [](int) { return nn::Linear(3, 1); },
      .optimizer = optim::SGDOptions{},
      .dataset =
          [](data::Split) {
            return data::tensor_dataset({{"x", test::seeded({64, 3}, 1)}, {"y", test::seeded({64, 1}, 2)}});
          },
      .task = Changing(change, &outside)};
  Settings settings{.epochs = 3, .batch_sizes = {8}, .rates = {0.01}, .device = "cuda"};
  settings.no_graph = no_graph;
  const auto callback = [&](const Progress& progress) {
    if (progress.step == 12) outside = 3;
    return Next::go_on;
  };
  const FitResult result =
      change == Change::callback ? fit(recipe, settings, callback) : fit(recipe, settings);
  return result.model->parameters()[0];
}

TEST_CASE("a run with graphs follows its task's changes as an eager one does") {
  NEEDS_CUDA();
  const Change change = GENERATE(Change::epoch_member, Change::hook, Change::step_member, Change::callback,
                                 Change::own_backward);
  CAPTURE(static_cast<int>(change));
  const Tensor eager = weights_after(change, true);
  CHECK(test::equal(weights_after(change, false), eager));
  CHECK(!test::equal(weights_after(Change::none, false), eager));
}

}  // namespace
}  // namespace wick::trainer
