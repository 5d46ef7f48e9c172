#include <wick/core/tensor_impl.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/compare.h>
#include <wick/tests/support/seeded.h>
#include <wick/wick.h>

namespace wick::test {
namespace {

using autograd::checkpoint;

struct Trained {
  Tensor output;
  std::vector<Tensor> gradients;
  NamedTensors buffers;
  int64_t draws;
};

/// Two passes through a block with statistics, dropout, noise of both kinds and a change in place.
Trained train_twice(Device device, bool checkpoints, DType precision) {
  manual_seed(3);
  nn::Sequential block{nn::Conv2d(4, 4, 3, {.padding = 1}), nn::BatchNorm2d(4), nn::ReLU(), nn::Dropout(0.3)};
  block.to(device);
  const Tensor input = seeded({3, 4, 5, 5}, 1).to(device).requires_grad_();
  Tensor x = input;
  for (int pass = 0; pass < 2; ++pass) {
    const Autocast autocast(precision);
    const Tensor shift = x.mean();
    const auto part = [&](const Tensor& given) {
      const Tensor y = block(given) + Tensor::randn_like(given) * shift;
      y[0].mul_(Tensor::randn({5}, {.device = device}));
      return y.tanh() + given;
    };
    x = checkpoints ? checkpoint(part, x) : part(x);
  }
  x.square().sum().backward();
  Trained trained{x.detach(), {input.grad()}, block.named_buffers(), dropout_calls()};
  for (const Tensor& parameter : block.parameters()) trained.gradients.push_back(parameter.grad());
  return trained;
}

TEST_CASE("a checkpointed function has the plain one's results, gradients, statistics and draws") {
  const Device device = EACH_DEVICE();
  const DType precision = GENERATE(DType::float32, DType::bfloat16);
  const Trained plain = train_twice(device, false, precision);
  const Trained again = train_twice(device, true, precision);
  CHECK(equal(again.output, plain.output));
  CHECK(again.draws == plain.draws);
  for (size_t i = 0; i < plain.gradients.size(); ++i)
    CHECK((again.gradients[i] - plain.gradients[i]).abs().max().item() <=
          1e-4 * (1 + plain.gradients[i].abs().max().item()));
  for (size_t i = 0; i < plain.buffers.size(); ++i)
    CHECK(equal(again.buffers[i].tensor, plain.buffers[i].tensor));
}

TEST_CASE("a checkpoint frees what backward would have kept") {
  // Whole numbers add up alike in any order.
  const Tensor x = (seeded({8, 8}, 1) * 4).round().to(EACH_DEVICE()).requires_grad_();
  std::weak_ptr<Storage> inner;
  const auto function = [&] {
    const Tensor product = matmul(x, x);
    inner = TensorImpl::of(product).storage;
    return matmul(product, x);
  };
  const Tensor plain = function();
  CHECK(!inner.expired());
  const Tensor lean = checkpoint(function);
  CHECK(inner.expired());
  CHECK(equal(autograd::grad(lean.sum(), {x})[0], autograd::grad(plain.sum(), {x})[0]));
}

TEST_CASE("a checkpoint keeps several results, hooks, own functions and second derivatives right") {
  const Tensor x = Tensor::from({1, 2}, {2}, {.device = EACH_DEVICE(), .requires_grad = true});
  const std::vector<Tensor> both = checkpoint([&] { return std::vector{x * x * x, x.exp(), x}; });
  const Tensor slope = autograd::grad((both[0] + both[2]).sum(), {x}, {.create_graph = true})[0];
  CHECK(equal(slope, {4, 13}));
  CHECK(equal(autograd::grad(slope.sum(), {x})[0], {6, 12}));

  const Tensor hooked = checkpoint([&] {
    const Tensor square = x * x;
    square.register_hook([](const Tensor& gradient) { return gradient * 10; });
    return square + 1;
  });
  CHECK(equal(autograd::grad(hooked.sum(), {x})[0], {20, 40}));

  const Tensor reversed = checkpoint([&] {
    const Tensor square = x * x;
    const auto negate = [](const Tensor& gradient, autograd::Gradients& inputs) { inputs.add(0, -gradient); };
    return autograd::record("reverse", square.detach(), {square}, negate) * x;
  });
  CHECK(equal(autograd::grad(reversed.sum(), {x})[0], {-1, -4}));

  const Tensor factor = Tensor::full({2}, 3, x.options());
  const Tensor scaled = checkpoint([&] { return x * x * factor; });
  factor.zero_();
  CHECK(equal(autograd::grad(scaled.sum(), {x})[0], {6, 12}));
}

}  // namespace
}  // namespace wick::test
