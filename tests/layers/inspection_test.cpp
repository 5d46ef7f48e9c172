#include <sstream>

#include <wick/core/autograd.h>
#include <wick/layers/layers.h>
#include <wick/layers/sequential.h>
#include <wick/layers/summary.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/seeded.h>

namespace wick::inspection_test {
namespace {

nn::Sequential network() {
  return {nn::Conv2d(4, 8, 3, {.padding = 1, .groups = 2, .bias = false}),
          nn::BatchNorm2d(8),
          nn::ReLU(),
          nn::MaxPool2d(2),
          nn::Sequential{nn::Dropout(0.25), nn::GELU(), nn::AvgPool2d(2), nn::AdaptiveAvgPool2d(1)},
          nn::Flatten(),
          nn::Linear(8, 200)};
}

struct Halve : nn::Module {
  Tensor forward(Tensor input) override { return input / 2; }
};

TEST_CASE("a model prints as in PyTorch") {
  std::ostringstream text;
  text << network().append({"own", Halve()});
  CHECK(text.str() == R"(Sequential(
  (0): Conv2d(4, 8, kernel_size=(3, 3), stride=(1, 1), padding=(1, 1), groups=2, bias=False)
  (1): BatchNorm2d(8, eps=1e-05, momentum=0.1, affine=True, bias=True, track_running_stats=True)
  (2): ReLU()
  (3): MaxPool2d(kernel_size=2, stride=2, padding=0, dilation=1, ceil_mode=False)
  (4): Sequential(
    (0): Dropout(p=0.25, inplace=False)
    (1): GELU(approximate='none')
    (2): AvgPool2d(kernel_size=2, stride=2, padding=0)
    (3): AdaptiveAvgPool2d(output_size=1)
  )
  (5): Flatten(start_dim=1, end_dim=-1)
  (6): Linear(in_features=8, out_features=200, bias=True)
  (own): Halve()
))");
}

TEST_CASE("a summary has each layer's shape and parameters, and leaves the model as it was") {
  nn::Sequential model = network();
  model.get_submodule("4.0").eval();
  model.parameters().front().requires_grad_(false);
  const std::string table = nn::summary(model, test::seeded({2, 4, 8, 8}, 1));
  CHECK_THAT(table,
             ContainsSubstring("4.2  AvgPool2d(2)") && ContainsSubstring("[2, 8, 2, 2]\n") &&
                 ContainsSubstring("[2, 200]           1,800\n") &&
                 ContainsSubstring("[2, 4, 8, 8] to [2, 200], with 1,960 parameters, of which 1,816 are"));
  CHECK_ERROR(nn::summary(model, Tensor::zeros({2, 3, 8, 8})), "conv2d");
  CHECK((model.get_submodule("1").training() && !model.get_submodule("4.0").training()));
  CHECK_FALSE(model.get_submodule("0").has_hooks());
  CHECK(model.named_buffers().back().tensor.item() == 0);
}

TEST_CASE("hooks see the values and gradients of layers that would be fused") {
  const Device device = EACH_DEVICE();
  nn::Sequential model{nn::Conv2d(2, 4, 3), nn::BatchNorm2d(4), nn::ReLU(), nn::Conv2d(4, 3, 1)};
  model.to(device);
  const Tensor images = test::seeded({2, 2, 5, 5}, 1, {.device = device});
  const Tensor plain = model(images);
  const Tensor plain_gradient = autograd::grad((plain * plain).sum(), {model.parameters()[0]})[0];

  Tensor normalized;
  std::vector<Tensor> seen;
  model.get_submodule("1").register_forward_hook(
      [&](const Tensor&, Tensor& output) { normalized = output.detach(); });
  for (const char* key : {"0", "2"}) {
    model.get_submodule(key).register_backward_hook([&](const Tensor& of_input, const Tensor& of_output) {
      seen.insert(seen.end(), {of_input, of_output});
    });
  }
  const Tensor hooked = model(images);
  (hooked * hooked).sum().backward();
  CHECK(test::close(hooked, plain, {1e-4, 1e-5}));
  CHECK(test::close(model.parameters()[0].grad(), plain_gradient, {1e-3, 1e-4}));
  CHECK(test::close(normalized.mean({0, 2, 3}), {0, 0, 0, 0}, {.absolute = 1e-5}));
  REQUIRE(seen.size() == 4);
  CHECK(test::equal(seen[0], seen[1] * normalized.eq(normalized.abs())));
  CHECK((!seen[2].defined() && seen[3].shape() == normalized.shape()));

  const nn::HookHandle zeroing =
      model.get_submodule("3").register_forward_pre_hook([](Tensor& x) { x = x * 0; });
  CHECK(test::close(model(images).mean({0, 2, 3}), model.parameters().back()));
  zeroing.remove();
  CHECK(test::equal(model(images), hooked));
  model.register_forward_hook([](const Tensor&, Tensor& output) { output = -output; });
  CHECK(test::equal(model(images), -hooked));
}

TEST_CASE("DetectAnomaly looks inside a run of layers") {
  const Device device = EACH_DEVICE();
  nn::Sequential model = network();
  model.to(device);
  const Tensor images = test::seeded({2, 4, 8, 8}, 1, {.device = device});
  const autograd::DetectAnomaly detection;
  CHECK_NOTHROW(model(images).sum().backward());
  model.parameters()[0].detach().fill_(1e30);
  CHECK_ERROR(model(images * 1e30), "conv2d made");
}

TEST_CASE("a tensor that is assigned to a layer is registered") {
  nn::Linear first(3, 3, {.bias = false});
  nn::Linear second(3, 3);
  first.bias = Tensor::ones({3});
  second.weight = first.weight;
  second.bias = {};
  const nn::Sequential model{first, second};
  REQUIRE(model.parameters().size() == 2);
  CHECK((model.parameters()[1].is(first.bias) && first.bias.requires_grad()));
  CHECK(model.state_dict().back().name == "1.weight");
  first.weight = first.weight * 2;
  CHECK_ERROR(first.parameters(), "weight", "detach");
}

}  // namespace
}  // namespace wick::inspection_test
