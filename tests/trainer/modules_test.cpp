// Models of one's own in the trainer.
#include <wick/apps/trainer/fit.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/seeded.h>
#include <wick/wick.h>

namespace wick::trainer::modules_test {
namespace {

/// Learns y = a - 2b.
FitResult train(std::function<AnyModule(int)> model, AnyTask task, Device device = Device::cpu,
                int64_t epochs = 1) {
  const auto pairs = [](data::Split) {
    const Tensor a = test::seeded({32, 1}, 1), b = test::seeded({32, 1}, 2);
    return data::tensor_dataset({{"a", a}, {"b", b}, {"y", a - 2 * b}});
  };
  return fit({.model = std::move(model),
              .optimizer = optim::SGDOptions{},
              .dataset = pairs,
              .task = std::move(task)},
             {.epochs = epochs, .batch_sizes = {8}, .rates = {0.2}, .device = to_string(device)});
}

struct Sum : nn::Network<Sum> {
  nn::Linear left = child("left", nn::Linear(1, 1));
  nn::Linear right = child("right", nn::Linear(1, 1));
  nn::Linear forgotten{1, 1};
  bool uses_forgotten = false;

  Tensor forward(const Tensor& a, const Tensor& b) {
    return left(uses_forgotten ? forgotten(a) : a) + right(b);
  }
};

/// Its loss is the squared error of any function of the model and the batch.
struct Fitting : TaskFor<Sum> {
  using Predict = std::function<Tensor(Sum&, const data::Batch&)>;
  explicit Fitting(Predict given = [](Sum& model,
                                      const data::Batch& batch) { return model(batch["a"], batch["b"]); })
      : predict(std::move(given)) {}

  void begin_epoch(Sum& /*model*/, int64_t epoch) override { begun = epoch + 1; }
  Tensor loss(Sum& model, const data::Batch& batch, Metrics& /*metrics*/) override {
    return nn::mse_loss(predict(model, batch), batch["y"]);
  }
  void end_epoch(Sum& model) override { last_weight = model.right.weight.item(); }

  Predict predict;
  int64_t begun = 0;
  double last_weight = 0;
};

Sum plain_sum(int /*classes*/) { return {}; }

TEST_CASE("a task gets its model under its own type") {
  const FitResult result = train(plain_sum, Fitting(), EACH_DEVICE(), 30);
  const Sum& model = result.model->as<Sum>();
  CHECK(test::close(cat({model.left.weight, model.right.weight}), {1, -2}, {.absolute = 0.01}));
  const auto& task = dynamic_cast<const Fitting&>(*result.task);
  CHECK((task.begun == 30 && task.last_weight == model.right.weight.item()));
  CHECK_ERROR(train([](int) { return nn::Linear(1, 1); }, Fitting()), "Linear(1, 1)", "Sum");
}

TEST_CASE("a trainable layer that a model uses but hasn't registered is an error") {
  const auto with = [](std::function<void(nn::Linear&)> change) {
    return [change](int) {
      Sum model;
      model.uses_forgotten = true;
      change(model.forgotten);
      return model;
    };
  };
  const Device device = EACH_DEVICE();
  CHECK_ERROR(train(with([](nn::Linear&) {}), Fitting(), device), "Sum calls a Linear(1, 1)", "child()",
              "eval()");
  CHECK_ERROR(train(with([](nn::Linear& layer) { layer.load_state_dict(layer.state_dict()); }), Fitting()),
              "child()");
  const auto through_member = [](Sum& model, const data::Batch& batch) {
    return model.left(model.forgotten(batch["a"]));
  };
  CHECK_ERROR(train(plain_sum, Fitting(through_member)), "the task calls a Linear(1, 1)", "child()");

  CHECK_NOTHROW(train(with([](nn::Linear& layer) { layer.eval(); }), Fitting()));
  CHECK_NOTHROW(train(with([](nn::Linear& layer) {
                        for (const Tensor& parameter : layer.parameters()) parameter.requires_grad_(false);
                      }),
                      Fitting()));
  CHECK_NOTHROW(train(with([](nn::Linear& layer) {  // A fixed filter.
                        layer.weight = Tensor::ones({1, 1});
                        layer.bias = {};
                      }),
                      Fitting()));
}

TEST_CASE("a layer that a task holds is an error only if it looks forgotten") {
  nn::Sequential held{nn::Linear(1, 1)};
  const Fitting on_output(
      [&](Sum& model, const data::Batch& batch) { return held(model(batch["a"], batch["b"])); });
  CHECK_ERROR(train(plain_sum, on_output), "the task calls a Sequential", "add_model()");

  SECTION("not if the run has it") {
    struct Adding : Fitting {
      using Fitting::Fitting;
      void prepare(Setup& setup) override { setup.add_model("head", head); }
      nn::Sequential head;
    } task(on_output.predict);
    task.head = held;
    CHECK_NOTHROW(train(plain_sum, task));
  }
  SECTION("nor if it is a teacher, which only sees data") {
    CHECK_NOTHROW(train(plain_sum, Fitting([&](Sum& model, const data::Batch& batch) {
                          return model(batch["a"], batch["b"]) - held(batch["a"]);
                        })));
  }
  SECTION("nor if its weights were loaded") {
    held.load_state_dict(held.state_dict());
    CHECK_NOTHROW(train(plain_sum, on_output));
  }
  SECTION("nor if it has an optimizer") {
    const optim::SGD own(held.parameters(), {.lr = 0.1});
    CHECK_NOTHROW(train(plain_sum, on_output));
  }
  SECTION("nor if the loss doesn't depend on it") {
    CHECK_NOTHROW(train(plain_sum, Fitting([&](Sum& model, const data::Batch& batch) {
                          const Tensor output = model(batch["a"], batch["b"]);
                          return output + 0.1 * held(output).detach();
                        })));
  }
  SECTION("nor if its weight is computed") {
    nn::Linear computed(1, 1, {.bias = false});
    CHECK_NOTHROW(train(plain_sum, Fitting([&](Sum& model, const data::Batch& batch) {
                          computed.weight = model.right.weight * 0.1;
                          return computed(model.left(batch["a"]));
                        })));
  }
}

}  // namespace
}  // namespace wick::trainer::modules_test
