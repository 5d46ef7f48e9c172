// An app with an update rule, a task and a data set of its own. It learns a function of two numbers.
#include <wick/apps/trainer/app.h>
#include <wick/wick.h>

using namespace wick;

namespace {

/// RMSprop. The group's momentum is the decay of its mean square.
struct RmsProp : optim::UpdateRule {
  std::string name() const override { return "RmsProp"; }
  bool is_elementwise() const override { return true; }  // So --shard-optimizer may divide its state.

  NamedTensors initial_state(const Tensor& parameter) const override {
    return {{"square_avg", Tensor::zeros(parameter.shape(), parameter.options())}};
  }

  void update(const optim::Update& u) override {
    // One pass over memory updates both the weights and the state.
    static const Formula step(
        "RmsProp", [](Element weight, Element gradient, Element square, Element lr, Element decay) {
          square = decay * square + (1 - decay) * gradient * gradient;
          return std::vector{weight - lr * gradient / (sqrt(square) + 1e-3), square};
        });
    step.assign_({u.parameter, u["square_avg"]},
                 {u.parameter, u.gradient, u["square_avg"], u.lr, u.momentum});
  }
};

struct Regression : trainer::Task {
  Tensor loss(nn::Module& model, const data::Batch& batch, trainer::Metrics& metrics) override {
    static const Formula huber(
        "huber", [](Element error) { return where(abs(error) < 1, error * error / 2, abs(error) - 0.5); });
    const Tensor error = model(batch["point"]) - batch["height"];
    metrics.add("mae", error.abs());
    return huber(error).mean();
  }
};

data::Dataset hills(data::Split split) {
  const bool training = split == data::Split::train;
  manual_seed(training ? 1 : 2);
  const Tensor points = Tensor::randn({training ? 1010 : 200, 2});
  const Formula height("height", [](Element x, Element y) { return tanh(x * y) + x / 2; });
  return data::tensor_dataset(
      {{"point", points}, {"height", height(points.slice(1, 0, 1), points.slice(1, 1, 2))}});
}

}  // namespace

int main(int argc, char** argv) {
  trainer::App app{.name = "own_task",
                   .description = "Learns a function of two numbers.",
                   .settings = {.epochs = 10, .batch_sizes = {48}, .rates = {0.01}}};
  return app.run(argc, argv, [](const trainer::Job&) {
    return trainer::Recipe{
        .name = "hills",
        .model = [](int) { return nn::Sequential{nn::Linear(2, 32), nn::GELU(), nn::Linear(32, 1)}; },
        .scheduler = [](auto& optimizer) { return optim::StepLR(optimizer, {.gamma = 0.9}); },
        .max_grad_norm = 1,
        .dataset = hills,
        .task = Regression(),
        .make_optimizer =
            [](const std::vector<Tensor>& parameters, double lr) {
              return optim::Optimizer(parameters, RmsProp(), {.lr = lr, .momentum = 0.99});
            }};
  });
}
