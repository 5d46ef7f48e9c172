// The operations' tables check each second derivative against finite differences. These check them through
// fused passes, which keep other tensors than their parts do.

#include <wick/tests/layers/training.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/dice.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/strict.h>
#include <wick/wick.h>

namespace wick::test {
namespace {

nn::Sequential random_critic(Dice& dice, Device device) {
  nn::Sequential critic;
  const auto add_activation = [&] {
    const std::vector<nn::Sequential::Entry> choices{nn::ReLU(), nn::LeakyReLU(0.2), nn::GELU(), nn::SiLU(),
                                                     nn::ReLU6()};
    if (!dice.one_in(3)) critic.append(choices[dice.between(0, 4)]);
  };
  for (int stages = dice.between(1, 3); stages > 0; --stages) {
    critic.append(
        nn::Conv2d(8, 8, 3, {.padding = 1, .groups = dice.among({1, 1, 8}), .bias = dice.one_in(2)}));
    add_activation();
    nn::BatchNorm2d norm(8, {.eps = 0.01});
    norm.train(!dice.one_in(3));
    if (const int kind = dice.between(0, 3); kind == 0) {
      nn::Sequential branch{nn::Conv2d(8, 8, 1), norm};
      nn::Sequential shortcut;
      if (dice.one_in(2)) shortcut.append(nn::BatchNorm2d(8));
      branch.to(device);
      shortcut.to(device);
      const auto sum = [branch, shortcut](const Tensor& x) mutable {
        Tensor out = branch(x);
        return nn::relu(out + shortcut(x));
      };
      critic.append(nn::Lambda("Block", sum));
    } else if (kind < 3) {
      critic.append(kind == 1 ? nn::Sequential::Entry(norm) : nn::GroupNorm(2, 8));
      add_activation();
    }
    if (dice.one_in(3)) critic.append(nn::MaxPool2d(2));
    if (dice.one_in(3)) critic.append(nn::Dropout(0.25));
  }
  critic.append(nn::AdaptiveAvgPool2d(1)).append(nn::Flatten()).append(nn::Linear(8, 8));
  add_activation();
  return critic.append(nn::Linear(8, 1)).append(nn::Lambda("Curve", [](const Tensor& x) {
    return (x * 2 + 1).sin() * x;
  }));
}

/// The gradients of a WGAN-GP's loss.
NamedTensors penalized_gradients(int number, int seed, Device device, bool fused) {
  Dice dice(number);
  manual_seed(number);
  nn::Sequential critic = random_critic(dice, device);
  critic.to(device);
  nn::set_fusion(fused);
  const Tensor images = seeded({3, 8, 8, 8}, seed, {.device = device, .requires_grad = true});
  const Tensor scores = critic(images).sum();
  const Tensor slopes = autograd::grad(scores, {images}, {.create_graph = true})[0];
  (scores * 0.1 + (slopes.flatten(1).norm({1}) - 1).square().mean() * 10).backward();
  nn::set_fusion(true);
  NamedTensors gradients{{"images", images.grad()}};
  for (const auto& [name, parameter] : critic.named_parameters())
    gradients.push_back({name, parameter.grad()});
  return gradients;
}

TEST_CASE("a gradient penalty gives the same gradients fused as one by one", "[sweep]") {
  const Device device = EACH_DEVICE();
  const Strict strict;
  for (int number = 0; number < sweep_rounds(device == Device::cpu ? 40 : 16); ++number) {
    INFO("critic " << number);
    const auto compare = [&](int seed) {
      return all_close(penalized_gradients(number, seed, device, true),
                       penalized_gradients(number, seed, Device::cpu, false), 2e-3);
    };
    const Verdict first = compare(1);  // A value within rounding of a corner may fall on either side of it.
    CHECK((first ? first : compare(2)));
  }
}

TEST_CASE("gradients have gradients of any order") {
  const Tensor x = Tensor::full({4096}, 2, {.device = EACH_DEVICE(), .requires_grad = true});
  Tensor y = x * x * x * x + (x * 3).exp() * 0;
  for (const double expected : {32, 48, 48, 24}) {
    y = autograd::grad(y.sum(), {x}, {.create_graph = true})[0];
    CHECK(y.mean().item() == expected);
  }
}

TEST_CASE("retain_graph keeps a graph for one more backward, and retain_grad a result's gradient") {
  const Tensor x = Tensor::full({3}, 2, {.device = EACH_DEVICE(), .requires_grad = true});
  const Tensor square = x * x;
  square.retain_grad();
  const Tensor loss = (square * 5).sum();
  CHECK_FALSE(square.grad().defined());
  loss.backward({.retain_graph = true});
  loss.backward();
  CHECK(equal(x.grad(), {40, 40, 40}));
  CHECK(equal(square.grad(), {10, 10, 10}));
  CHECK_ERROR(loss.backward(), "freed", "retain_graph");
}

TEST_CASE("a leaf's gradient keeps its graph under create_graph, and an optimizer sees its values") {
  const Tensor x = Tensor::full({1}, 3, {.device = EACH_DEVICE(), .requires_grad = true});
  optim::SGD optimizer({x}, {.lr = 0.5});
  for (int pass = 0; pass < 2; ++pass) x.pow(3).backward({.create_graph = true});
  CHECK(autograd::grad(x.grad(), {x})[0].item() == 36);
  optimizer.step();
  CHECK(x.item() == -24);
}

TEST_CASE("a second derivative needs no part of the graph behind its inputs") {
  const Tensor hidden = seeded({2}, 1, {.requires_grad = true}) * 2 + 1;
  hidden.sum().backward();
  CHECK(autograd::grad(nn::gelu(hidden).sum(), {hidden}, {.create_graph = true})[0].requires_grad());
}

TEST_CASE("an operation with no second derivative throws") {
  const Tensor x = seeded({2}, 1, {.requires_grad = true});
  const Tensor y =
      autograd::record("own", x.detach() * 2, {x},
                       [](const Tensor& gradient, autograd::Gradients& to) { to.add(0, gradient * 2); });
  CHECK_ERROR(y.sum().backward({.create_graph = true}), "own has no second derivative");
}

}  // namespace
}  // namespace wick::test
