// On a GPU, BatchNorm also does the work of a max-pool after it and of a shortcut's BatchNorm, and a
// convolution adds to a residual path's gradient. These compare random cases with the same layers, one by
// one, on the CPU in float32, which the operations' tables check against fp64.

#include <wick/core/random.h>
#include <wick/kernels/activation/traits.h>
#include <wick/layers/layers.h>
#include <wick/layers/models/blocks.h>
#include <wick/layers/sequential.h>
#include <wick/tests/layers/training.h>
#include <wick/tests/support/dice.h>
#include <wick/tests/support/operation_tests.h>

namespace wick::test {
namespace {

/// Its weights have either sign or are zero, so it may turn the order of a window's values around.
nn::BatchNorm2d random_norm(int channels, Dice& dice) {
  nn::BatchNorm2d norm(channels);
  norm.weight.detach().uniform_(-3, 3);
  norm.weight.detach().slice(0, 0, 1).zero_();
  norm.bias.detach().uniform_(-1, 2);
  norm.running_mean.uniform_(-1, 1);
  norm.train(!dice.one_in(4));
  return norm;
}

struct FusionTrial {
  nn::Sequential parts;  ///< Holds all parameters and buffers.
  Shape input;
  std::function<Tensor(const Tensor&)> run;
};

/// Values that every dtype holds exactly, in memory that may be unaligned.
Tensor exact_images(const Shape& shape, int seed, DType dtype, Device device, bool unaligned) {
  const Tensor values = ((seeded(shape, seed) * 64).round() / 64).permute({0, 2, 3, 1});
  const Tensor memory = Tensor::empty({values.numel() + 1}, {dtype, device});
  const Tensor place = memory.slice(0, unaligned ? 1 : 0, values.numel() + (unaligned ? 1 : 0));
  place.view(values.shape()).copy_(values.to(device));
  return place.view(values.shape()).permute({0, 3, 1, 2});
}

NamedTensors results_of(FusionTrial (*draw)(Dice&, Device), int round, Device device, DType dtype) {
  Dice dice(round);
  manual_seed(round);
  FusionTrial trial = draw(dice, device);
  trial.parts.to(device);
  // An unaligned input isn't fused. In 16 bits its rounded values would then pick other winners and slopes.
  const bool unaligned = dice.one_in(8) && dtype == DType::float32;
  const Tensor input = exact_images(trial.input, round, dtype, device, unaligned).requires_grad_();
  nn::set_fusion(device == Device::cuda);
  const Tensor output = trial.run(input);
  nn::set_fusion(true);
  const Tensor gradient = exact_images(output.shape(), 9, dtype, device, dice.one_in(4));
  const Tensor given = gradient.clone();
  output.backward(gradient);
  CHECK(close(gradient, given, {}));

  NamedTensors results = trial.parts.named_buffers();
  results.insert(results.end(), {{"the output", output.detach()}, {"the input's gradient", input.grad()}});
  for (const auto& [name, parameter] : trial.parts.named_parameters())
    results.push_back({name + "'s gradient", parameter.grad()});
  for (NamedTensor& result : results) result.tensor = result.tensor.to(DType::float32);
  return results;
}

void check_random_trials(FusionTrial (*draw)(Dice&, Device), int rounds,
                         std::initializer_list<DType> dtypes) {
  const Strict strict;
  for (int round = 0; round < sweep_rounds(rounds); ++round) {
    const NamedTensors expected = results_of(draw, round, Device::cpu, DType::float32);
    for (const DType dtype : dtypes) {
      INFO("round " << round << " in " << to_string(dtype));
      CHECK(all_close(results_of(draw, round, Device::cuda, dtype), expected,
                      1e-4 + 4 * rounding_error(dtype)));
    }
  }
}

/// One in six is so tall that a GPU's blocks leave partial sums.
Shape random_images(int channels, Dice& dice) {
  if (dice.one_in(6)) return {2, channels, dice.between(60, 70), dice.between(60, 70)};
  return {dice.between(1, 3), channels, dice.between(3, 12), dice.between(3, 12)};
}

TEST_CASE("a GPU's BatchNorm pools as the layers do one by one", "[sweep]") {
  NEEDS_CUDA();
  const auto draw = [](Dice& dice, Device /*device*/) {
    const int channels = dice.among({8, 8, 24});
    nn::Sequential layers{random_norm(channels, dice)};
    const int activation = dice.between(0, 3);
    if (activation > 0) layers.append(activation == 1 ? nn::Sequential::Entry(nn::ReLU6()) : nn::ReLU());
    layers.append(dice.one_in(2) ? nn::MaxPool2d(2)
                                 : nn::MaxPool2d(3, {.stride = 2, .padding = dice.between(0, 1)}));
    return FusionTrial{layers, random_images(channels, dice),
                       [layers](const Tensor& x) mutable { return layers(x); }};
  };
  check_random_trials(draw, 24, {DType::float32, DType::bfloat16, DType::float16});
}

TEST_CASE("a GPU's BatchNorm normalizes a shortcut as the layers do one by one", "[sweep]") {
  NEEDS_CUDA();
  const auto draw = [](Dice& dice, Device device) {
    const int channels = dice.among({8, 16});
    nn::Sequential layers{random_norm(channels, dice)};
    nn::BatchNorm2d norm = random_norm(channels, dice);
    // This bias stays unaligned, since it is on the device already. The shortcut is then stored, and a
    // constant one is exact in 16 bits.
    if (dice.one_in(4)) {
      norm.weight.detach().zero_();
      norm.bias = Tensor::ones({channels + 1}, {.device = device}).slice(0, 1);
    }
    nn::Sequential shortcut{norm};
    return FusionTrial{{{"layers", layers}, {"shortcut", shortcut}},
                       random_images(channels, dice),
                       [=](const Tensor& x) mutable { return nn::relu(layers(x) + shortcut(x)); }};
  };
  check_random_trials(draw, 16, {DType::float32, DType::bfloat16, DType::float16});
}

TEST_CASE("a GPU's residual blocks give the gradients of their layers one by one", "[sweep]") {
  NEEDS_CUDA();
  const auto draw = [](Dice& dice, Device /*device*/) {
    const int channels = dice.among({5, 8, 8, 12});
    const auto unit = [&](int kernel, int stride) {
      return nn::Sequential{
          nn::Conv2d(channels, channels, kernel, {.stride = stride, .padding = kernel / 2, .bias = false}),
          random_norm(channels, dice)};
    };
    const int stride = dice.between(1, 2);
    nn::Sequential first = unit(3, stride);
    nn::Sequential shortcut = unit(1, stride);
    nn::Sequential second = unit(dice.among({1, 3}), 1);
    const Activation after = dice.among({Activation::none, Activation::relu});
    return FusionTrial{{{"first", first}, {"shortcut", shortcut}, {"second", second}},
                       {2, channels, dice.between(5, 9), dice.between(5, 9)},
                       [=](const Tensor& input) mutable {
                         const Tensor x = nn::relu(first(input) + shortcut(input));
                         return nn::epilogue(second(x) + x, {.activation = after});
                       }};
  };
  check_random_trials(draw, 16, {DType::float32});
}

// In the simulator, the test `fixed-forms` also checks that this launches no general form.
TEST_CASE("common activations beside BatchNorm, pools and dropout give the CPU's results at odd sizes",
          "[forms]") {
  NEEDS_CUDA();
  const Strict strict;
  using enum Activation;
  const Activation kind = GENERATE(relu, relu6, gelu, gelu_tanh, silu, hardswish, leaky_relu);
  const auto run = [&](Device device) {
    manual_seed(1);
    const models::ChosenActivation activation(kind);
    const auto norm = [] { return nn::BatchNorm2d(8); };
    const auto conv = [] { return nn::Conv2d(8, 8, 1); };
    nn::Sequential block{conv(), norm()};
    // clang-format off
    nn::Sequential model{
        conv(), activation, nn::MaxPool2d(2), norm(), activation,
        conv(), activation, norm(), activation,
        conv(), activation, norm(),
        conv(), norm(), activation, nn::MaxPool2d(3, {.stride = 2, .padding = 1}),
        nn::Lambda("Block", [&](const Tensor& x) { return nn::epilogue(block(x) + x, {.activation = kind}); }),
        conv(), activation, nn::Dropout(0.25), nn::MaxPool2d(3)};
    // clang-format on
    block.to(device);
    model.to(device);
    return forward_and_backward(model, seeded({2, 8, 31, 19}, 1, {.device = device, .requires_grad = true}));
  };
  INFO(kernels::traits_of(kind).function);
  CHECK(all_close(run(Device::cuda), run(Device::cpu), 1e-3));
}

}  // namespace
}  // namespace wick::test
