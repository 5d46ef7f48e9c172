#include <wick/core/engine/arena.h>
#include <wick/core/random.h>
#include <wick/dist/communicator.h>
#include <wick/layers/attention.h>
#include <wick/layers/init.h>
#include <wick/layers/layers.h>
#include <wick/layers/sequential.h>
#include <wick/tests/layers/training.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/seeded.h>

using namespace wick;
using Names = std::vector<std::string>;

namespace {

Names names(const NamedTensors& tensors) {
  Names result;
  for (const NamedTensor& each : tensors) result.push_back(each.name);
  return result;
}

nn::Sequential small_net(uint64_t seed = 0) {
  manual_seed(seed);
  return {nn::Conv2d(3, 4, 3),
          nn::ReLU(),
          {"norm", nn::BatchNorm2d(4)},
          nn::Flatten(),
          nn::Linear(16, 2, {.bias = false})};
}

/// A user's module, with a tensor of each kind and one layer under two names.
class Tied final : public nn::Module {
 public:
  Tensor forward(Tensor input) override { return (*layer)((*layer)(std::move(input)))*gain + shift; }
  using Module::register_buffer;

  std::shared_ptr<nn::Linear> layer = register_module("first", nn::Linear(2, 2));
  Tensor shift = register_buffer("shift", Tensor::zeros({2}));
  Tensor gain = register_parameter("gain", Tensor::ones({2}));

  Tied() { register_module("second", layer); }
};

/// Checks that a model computes the same with fusion as without, in training and in evaluation.
/// `cancelled` names a bias straight before a BatchNorm. In training its gradient is zero, which fusion must
/// give exactly; without fusion it is only the rounding left over from a sum, and so no reference.
void check_fusion(const std::function<nn::Sequential()>& make, const Shape& shape,
                  const std::string& cancelled = "") {
  const Device device = EACH_DEVICE();
  const bool training = GENERATE(true, false);
  const auto run = [&](bool fused) {
    manual_seed(1);
    nn::Sequential model = make();
    model.to(device).train(training);
    nn::set_fusion(fused);
    NamedTensors results =
        test::forward_and_backward(model, test::seeded(shape, 2, {.device = device}).requires_grad_());
    nn::set_fusion(true);
    return results;
  };
  const NamedTensors fused = run(true);
  const NamedTensors plain = run(false);
  for (size_t i = 0; training && i < plain.size(); ++i) {
    if (plain[i].name == cancelled + "'s gradient")
      CHECK(test::equal(fused[i].tensor, plain[i].tensor.zero_()));
  }
  CHECK(test::all_close(fused, plain, 1e-5));
}

}  // namespace

TEST_CASE("keys are PyTorch's, in its order") {
  const nn::Sequential model = small_net();
  CHECK(names(model.named_parameters()) ==
        Names{"0.weight", "0.bias", "norm.weight", "norm.bias", "4.weight"});
  CHECK(names(model.named_buffers()) ==
        Names{"norm.running_mean", "norm.running_var", "norm.num_batches_tracked"});
  CHECK(names(model.state_dict()) == Names{"0.weight", "0.bias", "norm.weight", "norm.bias",
                                           "norm.running_mean", "norm.running_var",
                                           "norm.num_batches_tracked", "4.weight"});
  CHECK(names(nn::BatchNorm1d(3, {.affine = false}).state_dict()) ==
        Names{"running_mean", "running_var", "num_batches_tracked"});
  CHECK_THAT(model.summary(), ContainsSubstring("norm") && ContainsSubstring("Linear(16, 2"));
}

TEST_CASE("weights from before BatchNorm counted its batches load strictly") {
  nn::BatchNorm2d norm(2);
  norm.num_batches_tracked.fill_(7);
  NamedTensors state = nn::BatchNorm2d(2).state_dict();
  REQUIRE(state.back().name == "num_batches_tracked");
  state.pop_back();
  CHECK(norm.load_state_dict(state).missing.empty());
  CHECK(norm.num_batches_tracked.item() == 7);
}

TEST_CASE("a lone Sequential in braces is copied, and nested once it has a name or a neighbour") {
  const nn::Sequential inner{nn::Linear(2, 2, {.bias = false})};
  CHECK(names(nn::Sequential{inner}.state_dict()) == Names{"0.weight"});
  CHECK(names(nn::Sequential{{"0", inner}}.state_dict()) == Names{"0.0.weight"});
  CHECK(names(nn::Sequential{inner, nn::ReLU()}.state_dict()) == Names{"0.0.weight"});
}

TEST_CASE("a shared layer's parameters are listed once, and saved under each name") {
  Tied model;
  CHECK(names(model.named_parameters()) == Names{"gain", "first.weight", "first.bias"});
  CHECK(model.parameters().size() == 3);
  CHECK(names(model.state_dict()) ==
        Names{"gain", "shift", "first.weight", "first.bias", "second.weight", "second.bias"});
  CHECK(model.gain.requires_grad());
  CHECK_FALSE(model.shift.requires_grad());
  CHECK_ERROR(model.register_buffer("gain", Tensor::zeros({1})), "gain");
  CHECK_ERROR(model.register_buffer("a.b", Tensor::zeros({1})), "a.b");
}

TEST_CASE("a state dict shares the model's memory, but not its graph") {
  const nn::Sequential model = small_net();
  const Tensor saved = model.state_dict()[1].tensor;
  CHECK_FALSE(saved.requires_grad());
  saved.fill_(3);
  CHECK(test::equal(model.parameters()[1], {3, 3, 3, 3}));
}

TEST_CASE("weights load from any device, layout and dtype, behind any wrapper's prefix") {
  nn::Sequential model = small_net(1);
  model.to(EACH_DEVICE());
  const std::string prefix = GENERATE("", "module.", "model._orig_mod.");
  NamedTensors expected = small_net(2).state_dict();
  NamedTensors state;
  for (auto& [name, tensor] : expected) {
    const Tensor stored = tensor.contiguous().to(DType::bfloat16).to(test::devices().back());
    state.insert(state.begin(), {prefix + name, stored});
    tensor = stored.to(tensor.dtype());
  }
  const nn::Module::Mismatch mismatch = model.load_state_dict(state);
  CHECK(mismatch.missing.size() + mismatch.unexpected.size() == 0);
  CHECK(test::all_close(model.state_dict(), expected, 0));
}

TEST_CASE("a model whose own keys start with `module.` loads its own state") {
  nn::Sequential model{{"module", nn::Linear(2, 2)}};
  const NamedTensors state = nn::Sequential{{"module", nn::Linear(2, 2)}}.state_dict();
  model.load_state_dict(state);
  CHECK(test::all_close(model.state_dict(), state, 0));
}

TEST_CASE("a load that doesn't fit lists every mismatch and changes nothing") {
  nn::Sequential model = small_net(1);
  NamedTensors state = small_net(2).state_dict();
  state[1].name = "0.offset";
  SECTION("strict") {
    state[2].tensor = Tensor::zeros({5});
    CHECK_ERROR(model.load_state_dict(state), "0.bias", "0.offset", "norm.weight", "[5]", "[4]");
    CHECK(test::all_close(model.state_dict(), small_net(1).state_dict(), 0));
  }
  SECTION("not strict, where only a wrong shape is an error") {
    const nn::Module::Mismatch mismatch = model.load_state_dict(state, false);
    CHECK(mismatch.missing == Names{"0.bias"});
    CHECK(mismatch.unexpected == Names{"0.offset"});
    CHECK(test::equal(model.parameters()[0], state[0].tensor));
    state[2].tensor = Tensor::zeros({1});
    CHECK_ERROR(model.load_state_dict(state, false), "norm.weight", "[1]");
  }
}

TEST_CASE("train, eval, zero_grad and apply reach every layer") {
  nn::Sequential model{small_net(), nn::Dropout()};
  int training = 0;
  const auto count = [&training](nn::Module& each) { training += each.training() ? 1 : 0; };
  model.eval().apply(count);
  CHECK(training == 0);
  model.train().apply(count);
  CHECK(training == 8);

  model(test::seeded({2, 3, 4, 4}, 1)).sum().backward();
  CHECK(model.parameters().front().grad().defined());
  model.zero_grad();
  for (const Tensor& parameter : model.parameters()) CHECK_FALSE(parameter.grad().defined());
}

TEST_CASE("a layer that is changed after it was put in a model changes there too") {
  nn::Linear linear(2, 2);
  nn::Dropout dropout(1);
  nn::Sequential body{linear};
  nn::Sequential model{{"body", body}, {"drop", dropout}};
  const Tensor x = Tensor::from({1, 2}, {1, 2});

  linear.weight = Tensor::eye(2) * 3;
  linear.bias = {};
  CHECK(names(model.state_dict()) == Names{"body.0.weight"});
  CHECK((model.parameters()[0].is(linear.weight) && linear.weight.requires_grad()));
  CHECK(test::equal(model(x), {0, 0}));
  dropout.eval();
  CHECK(test::equal(model(x), {3, 6}));
  model.train();
  CHECK(dropout.training());
  dropout.p = 0;
  CHECK(test::equal(model(x), {3, 6}));

  body.append({"last", nn::Lambda("Negate", [](const Tensor& y) { return -y; })});
  CHECK(test::equal(model(x), {-3, -6}));
  body.replace({"last", nn::Lambda("Add", [](const Tensor& y) { return y + 1; })});
  CHECK(test::equal(model(x), {4, 7}));
  linear.register_forward_hook([](const Tensor&, Tensor& output) { output = output * 2; });
  CHECK(test::equal(model(x), {7, 13}));
  model.get_submodule("body.0").as<nn::Linear>().weight = Tensor::eye(2);
  CHECK(test::equal(linear.weight, {1, 0, 0, 1}));
  CHECK_ERROR(model.get_submodule("drop").as<nn::Linear>(), "Dropout", "Linear");
  CHECK_ERROR(body.append({"loop", model}), "itself", "deep_copy");
}

TEST_CASE("copies of each layer share its public members, and assigning a layer rebinds only that handle") {
  // `member` picks one of a layer's members, and `make` makes another layer each time.
  const auto check_shared = [](const auto& make, const auto& member) {
    auto layer = make();
    const auto copy = layer, other = make();
    CHECK(&member(copy) == &member(layer));
    CHECK(&member(other) != &member(layer));
    const auto* before = &member(copy);
    layer = other;
    CHECK(&member(layer) == &member(other));
    CHECK(&member(copy) == before);
    layer.eval();
    CHECK((!other.training() && copy.training()));
  };
#define CHECK_SHARED(layer, member) \
  check_shared([] { return layer; }, [](const auto& each) -> auto& { return each.member; })
  CHECK_SHARED(nn::Conv2d(1, 1, 1), options);
  CHECK_SHARED(nn::Conv1d(1, 1, 1), bias);
  CHECK_SHARED(nn::ConvTranspose2d(1, 1, 1), weight);
  CHECK_SHARED(nn::Embedding(2, 2), padding_index);
  CHECK_SHARED(nn::Embedding(2, 2), weight);
  CHECK_SHARED(nn::Dropout2d(), p);
  CHECK_SHARED(nn::MaxPool2d(2), window);
  CHECK_SHARED(nn::AvgPool2d(2), options);
  CHECK_SHARED(nn::AdaptiveAvgPool2d(2), output);
  CHECK_SHARED(nn::BatchNorm2d(2), options);
  CHECK_SHARED(nn::BatchNorm1d(2), running_var);
  CHECK_SHARED(nn::BatchNorm1d(2), communicator);
  CHECK_SHARED(nn::LayerNorm(2), eps);
  CHECK_SHARED(nn::GroupNorm(1, 2), weight);
  CHECK_SHARED(nn::MultiheadAttention(2, 1), in_proj_weight);
  CHECK_SHARED(nn::MultiheadAttention(2, 1), out_proj->weight);
#undef CHECK_SHARED

  std::vector<nn::Linear> layers{nn::Linear(1, 1), nn::Linear(2, 2), nn::Linear(3, 3)};
  const nn::Sequential model{layers[0], layers[1]};
  layers.erase(layers.begin());
  std::swap(layers[0], layers[1]);
  CHECK((layers[0].weight.size(0) == 3 && layers[1].weight.is(model.parameters()[2])));
  CHECK(model.parameters()[0].size(0) == 1);
}

TEST_CASE("options, buffers and a communicator that are set later reach the model") {
  nn::Conv2d conv(1, 1, 1);
  nn::BatchNorm2d norm(1);
  nn::Sequential model{conv, norm};
  conv.options.stride = 2;
  norm.options.momentum = 0;
  norm.running_mean = Tensor::full({1}, 5);
  CHECK(model(test::seeded({2, 1, 4, 4}, 1)).shape() == Shape{2, 1, 2, 2});
  CHECK(test::equal(model.named_buffers()[0].tensor, {5}));
  norm.communicator = std::make_shared<dist::Communicator>();
  CHECK_THAT(model.summary(), ContainsSubstring("SyncBatchNorm"));
}

TEST_CASE("a member that a subclass of Module has registered may be assigned") {
  struct Gain : nn::Module {
    Gain() { register_parameter("gain", &Gain::gain, Tensor::ones({1})); }
    Tensor forward(Tensor input) override { return input * gain; }
    Tensor gain;
  };
  Gain layer;
  layer.gain = Tensor::full({1}, 2);
  nn::Sequential model{layer};
  CHECK(model.parameters()[0].is(layer.gain));
  CHECK(test::equal(model(Tensor::ones({1})), {2}));
}

TEST_CASE("SkipInitialization draws nothing, and its layers load as any do") {
  const NamedTensors weights = small_net(1).state_dict();
  manual_seed(3);
  const Tensor expected = Tensor::rand({4});
  nn::Sequential model;
  {
    const SkipInitialization skipping;
    model = small_net(3);
    const Tensor kept = Tensor::ones({2, 2});
    CHECK(test::equal(nn::init::orthogonal_(nn::init::trunc_normal_(kept)), {1, 1, 1, 1}));
  }
  CHECK(test::equal(Tensor::rand({4}), expected));
  model.load_state_dict(weights);
  CHECK(test::all_close(model.state_dict(), weights, 0));
}

TEST_CASE("a model moves with the handles that its layers keep, packed or not") {
  NEEDS_CUDA();
  Tied model;
  const Tensor input = test::seeded({3, 2}, 1);
  const Tensor on_cpu = model(input);
  model.to(Device::cuda);
  CHECK(model.shift.device() == Device::cuda);
  CHECK(test::close(model(input.to(Device::cuda)), on_cpu, {.absolute = 1e-2}));

  Arena::pack(model.parameters());
  CHECK_NOTHROW(model.to(Device::cuda));
  model.to(Device::cpu);
  for (const NamedTensor& each : model.state_dict()) CHECK(each.tensor.device() == Device::cpu);
  CHECK(test::equal(model(input), on_cpu));
}

TEST_CASE("layers refuse wrong sizes by name") {
  CHECK_ERROR(nn::Conv2d(4, 6, 3, {.groups = 4}), "Conv2d", "groups");
  CHECK_ERROR(nn::Conv2d(4, 6, 3, {.groups = 0}), "Conv2d", "groups");
  CHECK_ERROR(nn::Conv2d(4, 6, 0), "Conv2d");
  CHECK_ERROR(nn::Linear(-1, 3), "-1");
  CHECK_ERROR(nn::Dropout(2), "2");
  CHECK_ERROR(nn::BatchNorm2d(4)(Tensor::zeros({2, 4})), "BatchNorm", "[2, 4]");
  CHECK_ERROR(nn::BatchNorm1d(4)(Tensor::zeros({2, 4, 3, 3})), "BatchNorm", "[2, 4, 3, 3]");
  CHECK_ERROR(nn::BatchNorm1d(4)(Tensor::zeros({2, 5})), "[2, 5]");
  CHECK_ERROR((nn::Sequential{{"same", nn::ReLU()}, {"same", nn::ReLU()}}), "same");
}

TEST_CASE("fusing an epilogue's layers changes no result") {
  check_fusion(
      []() -> nn::Sequential {
        return {nn::Conv2d(3, 8, 3), nn::ReLU(), nn::MaxPool2d(2), nn::Dropout(0.25),
                // Orders that one pass doesn't cover.
                nn::Conv2d(8, 5, 1), nn::MaxPool2d(2, {.stride = 1}), nn::GELU(), nn::Dropout(0.25),
                nn::MaxPool2d(2), nn::Dropout(0), nn::Dropout(0.1), nn::Flatten(), nn::Linear(20, 16),
                nn::GELU(), nn::ReLU6(), nn::Dropout(0.5), nn::Linear(16, 3)};
      },
      {3, 3, 12, 12});
}

TEST_CASE("fusing BatchNorm's neighbours changes no result") {
  check_fusion(
      []() -> nn::Sequential {
        return {nn::Conv2d(3, 8, 3),
                nn::ReLU(),
                nn::BatchNorm2d(8),
                nn::Conv2d(8, 5, 3, {.bias = false}),
                nn::BatchNorm2d(5),
                nn::ReLU6(),
                nn::MaxPool2d(2),
                nn::GELU(),
                nn::BatchNorm2d(5),
                nn::GELU(),
                nn::BatchNorm2d(5),
                nn::AvgPool2d(2),
                nn::AdaptiveAvgPool2d(1),
                nn::Flatten(),
                nn::Linear(5, 8),
                nn::BatchNorm1d(8, {.affine = false}),
                nn::ReLU(),
                nn::Dropout(0.5)};
      },
      {6, 3, 12, 12}, "14.bias");
}

TEST_CASE("a linear layer's bias stays on the last dimension when the next layer works on channels") {
  SECTION("BatchNorm") {
    check_fusion([]() -> nn::Sequential { return {nn::Linear(3, 4), nn::BatchNorm1d(4)}; }, {5, 4, 3});
  }
  SECTION("images") {
    check_fusion([]() -> nn::Sequential { return {nn::Linear(3, 4), nn::ReLU(), nn::MaxPool2d(2)}; },
                 {2, 4, 4, 3});
  }
}
