// Frozen models.

#include <wick/kernels/runtime/lazy_library.h>
#include <wick/tests/embedding/guest.h>
#include <wick/tests/support/compare.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/seeded.h>

#if WICK_SIMULATES_CUDA
#include <wick/tests/cudasim/cudasim.h>
#endif

namespace wick::test {
namespace {

/// What a model gives in evaluation mode, with each layer as a pass of its own.
Tensor evaluated_plainly(nn::Module& model, const Tensor& input) {
  nn::set_fusion(false);
  Tensor output = model.eval()(input).detach();
  nn::set_fusion(true);
  model.train();
  return output;
}

TEST_CASE("a frozen model keeps its results while the original trains on") {
  const Device device = EACH_DEVICE();
  Guest guest(device, 0);
  Guest undisturbed(device, 0);
  const Tensor images = seeded({2, 3, 8, 8}, 1, {.device = device});
  for (Guest* each : {&guest, &undisturbed}) {
    set_dropout_calls(0);
    each->train(2);
  }
  const Tensor expected = evaluated_plainly(guest.model, images);
  const nn::InferenceModel frozen = nn::optimize_for_inference(guest.model);
  for (int round = 0; round < 3; ++round) {
    const int64_t calls = dropout_calls();
    guest.train(1);
    set_dropout_calls(calls);
    undisturbed.train(1);
    const Tensor output = frozen(images);
    CHECK(close(output, expected));
    CHECK_FALSE(output.requires_grad());
  }
  CHECK(guest.model.training());
  CHECK(data::checksum(guest.model.state_dict()) == data::checksum(undisturbed.model.state_dict()));
  CHECK_FALSE(close(evaluated_plainly(guest.model, images), expected));
}

struct Gated : nn::Module {
  Tensor forward(Tensor input) override {
    return training() ? input : nn::linear(input, halves.chunk(2)[1]) * halves[0];
  }
  Tensor halves = register_parameter("halves", seeded({6, 3}, 1));
};

TEST_CASE("a module of one's own is frozen too, under autocast as well") {
  const Device device = EACH_DEVICE();
  const auto model = std::make_shared<Gated>();
  model->to(device);
  const nn::InferenceModel frozen = nn::optimize_for_inference(model);
  const Tensor input = seeded({4, 3}, 2, {.device = device});
  const Tensor expected = evaluated_plainly(*model, input);
  model->halves.detach().zero_();
  for (int round = 0; round < 3; ++round) {
    CHECK(close(frozen(input), expected));
    const Autocast autocast(DType::bfloat16);
    CHECK(close(frozen(input), expected, tolerance(DType::bfloat16)));
    CHECK_FALSE(equal(frozen(input), expected));
  }
  CHECK_ERROR(frozen(input.transpose(0, 1)), "linear");
  CHECK(model->training());
}

struct BlockAndHead : nn::Module {
  BlockAndHead(const nn::Sequential& layers, Tensor added, Activation last, const nn::Linear& linear)
      : block(register_module("block", layers)),
        head(register_module("head", linear)),
        residual(std::move(added)),
        activation(last) {}
  Tensor forward(Tensor input) override {
    return (*head)(
        nn::epilogue((*block)(input) + residual, {.activation = activation}).permute({0, 2, 3, 1}));
  }

  std::shared_ptr<nn::Sequential> block;
  std::shared_ptr<nn::Linear> head;
  Tensor residual;
  Activation activation;
};

TEST_CASE("a frozen model may set itself up at its first call, keep state, and wrap memory") {
  struct Lazy : nn::Module {
    Tensor forward(Tensor input) override {
      if (!std::exchange(is_ready, true)) table.fill_(3);
      return input * table;
    }
    Tensor table = Tensor::zeros({2});
    bool is_ready = false;
  };
  const auto sum = std::make_shared<Tensor>(Tensor::zeros({2}));
  const nn::Lambda adds("Adds", [sum](const Tensor& x) { return *sum = *sum + x; });
  const nn::Lambda wraps("Wraps", [](const Tensor& x) {
    std::vector<float> factors(2, 2);
    return x * Tensor::wrap(factors.data(), {2});
  });
  const nn::InferenceModel models[] = {nn::optimize_for_inference(Lazy()), nn::optimize_for_inference(adds),
                                       nn::optimize_for_inference(wraps)};
  for (int call = 1; call <= 4; ++call) {
    const double expected[] = {3, static_cast<double>(call), 2};
    for (const int i : {0, 1, 2}) CHECK(models[i](Tensor::ones({2})).mean().item() == expected[i]);
  }
}

TEST_CASE("frozen convolutions and products match plain ones on random shapes") {
  for (uint32_t trial = 0; trial < 40; ++trial) {
    uint32_t drawn = 0;
    const auto among = [&](const std::vector<int>& choices) {
      return choices[seeded_bits(trial, drawn++) % choices.size()];
    };
    const int inputs = among({3, 16, 72, 144, 272, 515});
    const int outputs = among({5, 64, 144, 272, 531});
    const int kernel = among({1, 3, 3});
    const Shape shape{among({1, 2, 5}), inputs, among({3, 4, 7, 12}), among({3, 8, 9})};
    const nn::ConvOptions options{
        .stride = among({1, 1, 2}), .padding = among({0, kernel / 2}), .bias = among({0, 1}) == 1};
    manual_seed(trial);
    nn::Sequential unit{nn::Conv2d(inputs, outputs, kernel, options), nn::BatchNorm2d(outputs)};
    for (const auto& [name, tensor] : unit.children()[1].module->state_dict()) {
      if (is_floating(tensor.dtype())) tensor.uniform_(0.5, 1.5);
    }
    const Tensor images = seeded(shape, trial);
    const Tensor residual = seeded(evaluated_plainly(unit, images).shape(), 1);
    const auto activation =
        std::array{Activation::none, Activation::relu, Activation::silu}[among({0, 1, 2})];
    BlockAndHead model(unit, residual, activation, nn::Linear(outputs, among({1, 70, 300})));
    const int threads = num_threads();
    set_num_threads(among({1, 2, 3}));
    const nn::InferenceModel frozen = nn::optimize_for_inference(model);
    const Tensor first = frozen(images);
    const Tensor second = frozen(images);
    const Tensor narrow = [&] {
      const Autocast autocast(DType::bfloat16);
      return frozen(images).to(DType::float32);
    }();
    set_num_threads(threads);
    CAPTURE(trial, shape, outputs, kernel);
    const Tensor expected = evaluated_plainly(model, images);
    CHECK(close(first, expected, {.absolute = 1e-4}));
    CHECK(close(narrow, expected, {.absolute = 0.05}));
    CHECK(equal(second, first));
  }
}

#if WICK_SIMULATES_CUDA
TEST_CASE("a frozen model's steady call is one graph launch, unless it reads a result or has a hook") {
  Guest guest(Device::cuda, 0);
  const Tensor images = seeded({2, 3, 8, 8}, 1, {.device = Device::cuda});
  const auto launches_of_steady_call = [&](const nn::InferenceModel& frozen) {
    const Tensor first = frozen(images);
    const Tensor second = frozen(-images);
    frozen(images);
    const cudasim::Counters before = cudasim::counters();
    const Tensor third = frozen(images);
    const cudasim::Counters spent = cudasim::counters() - before;
    CHECK(equal(third, first));
    CHECK_FALSE(equal(second, first));
    return spent.graph_launches;
  };
  CHECK(launches_of_steady_call(nn::optimize_for_inference(guest.model)) == 1);
  CHECK(launches_of_steady_call(nn::optimize_for_inference(guest.model, {.graphs = false})) == 0);
  const nn::Lambda reads("Reads", [](const Tensor& x) { return x + x.max().item(); });
  CHECK(launches_of_steady_call(nn::optimize_for_inference(reads)) == 0);
  int calls = 0;
  guest.model.register_forward_pre_hook([&](Tensor&) { ++calls; });
  CHECK(launches_of_steady_call(nn::optimize_for_inference(guest.model)) == 0);
  CHECK(calls == 4);
}
#endif

TEST_CASE("a library is loaded at its first use, and one that is missing is named") {
  const LazyLibrary math{"the math library", "/elsewhere/libm.so.6"};
  CHECK(LazyFunction<double(double)>(math, "cbrt")(8) == 2);
  CHECK_ERROR(math.find("absent"), "libm.so.6", "has no absent");
  CHECK_ERROR((LazyLibrary{"cuDNN", "/elsewhere/libabsent.so.9"}.find("any")), "needs cuDNN",
              "libabsent.so.9", "LD_LIBRARY_PATH");
}

}  // namespace
}  // namespace wick::test
