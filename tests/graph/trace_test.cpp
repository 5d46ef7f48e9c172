#include <sstream>

#include <wick/tests/layers/training.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/errors.h>
#include <wick/wick.h>

namespace wick::test {
namespace {

std::string printed(const Graph& graph) {
  std::ostringstream text;
  text << graph;
  return text.str();
}

nn::Sequential traced_network() {
  manual_seed(0);
  return {{"conv", nn::Conv2d(3, 8, 3)},
          {"norm", nn::BatchNorm2d(8)},
          nn::ReLU(),
          nn::MaxPool2d(2),
          nn::Dropout(0.25),
          nn::AdaptiveAvgPool2d(2),
          nn::Flatten(),
          {"head", nn::Linear(32, 4)}};
}

TEST_CASE("a graph prints a line for each operation, with its free sizes by name") {
  nn::Sequential model{{"fc", nn::Linear(4, 6)}, nn::GELU()};
  const auto function = [&](const Tensor& x, const Tensor& scale) {
    const Tensor y = model(x).view({x.size(0) * 3, 2});
    return std::pair(y * 0.5, y.sum(1) + scale.mean());
  };
  const Graph graph = trace(function, {Tensor::zeros({5, 4}), Tensor::zeros({7})},
                            {.input_names = {"x", "scale"},
                             .output_names = {"half", "sums"},
                             .weight_names = model.named_parameters()});
  const std::string text = printed(graph);
  INFO(text);
  for (const char* line :
       {"graph(x: float32[batch, 4], scale: float32[7])\n",
        "  %1: float32[batch, 6] = linear(x, fc.weight, dtype=float32)\n",
        "  %3: float32[batch, 6] = gelu(%2)\n", "  %4: float32[?, 2] = view(%3, shape=[3*batch, 2])\n",
        "= multiply(%4, number=0.5)\n", "  return half=%"})
    CHECK(text.find(line) != std::string::npos);
  CHECK(graph.run({Tensor::zeros({1, 4}), Tensor::zeros({7})})[1].shape() == Shape{3});
  CHECK_ERROR(graph(Tensor::zeros({1, 4}), Tensor::zeros({7})), "2 results");
  CHECK_ERROR(graph.run({Tensor::zeros({1, 4})}), "takes 2 inputs");
  CHECK_ERROR(graph.run({Tensor::zeros({1, 4}), Tensor::zeros({8})}), "scale", "float32[7]", "[8]");
}

TEST_CASE("a graph trains as its model does, on either device and at other sizes") {
  const Device device = EACH_DEVICE();
  nn::Sequential model = traced_network();
  const Graph graph =
      trace(model, {Tensor::zeros({2, 3, 8, 8})}, {.free_sizes = {{"n"}, {"h", 0, 2}, {"w", 0, 3}}})
          .to(device);
  CHECK(dropout_calls() == 0);
  const Tensor images = seeded({3, 3, 11, 9}, 1);
  const Tensor output = graph(images.to(device));
  output.backward(seeded(output.shape(), 9, output.options()));
  set_dropout_calls(0);
  std::map<std::string, Tensor> expected;
  for (const auto& [name, tensor] : forward_and_backward(model, images)) expected[name] = tensor;
  CHECK(close(output, expected["the output"], {.absolute = 2e-3}));
  CHECK(graph.parameters().size() == 6);
  for (const auto& [name, weight] : graph.weights()) {
    INFO(name);
    const bool is_trained = weight.requires_grad();
    CHECK(close(is_trained ? weight.grad() : weight, expected.at(is_trained ? name + "'s gradient" : name),
                {.absolute = 5e-3}));
  }
}

TEST_CASE("every built-in family can be traced with a free batch, and frozen") {
  const char* name =
      GENERATE("resnet18", "mobilenet_v3_small", "efficientnet_b0", "convnext_tiny", "vit_b_32");
  INFO(name);
  manual_seed(0);
  nn::Sequential model = name == std::string("vit_b_32") ? models::vision_transformer({.patch_size = 8,
                                                                                       .layers = 2,
                                                                                       .heads = 2,
                                                                                       .features = 16,
                                                                                       .mlp_features = 32,
                                                                                       .image_size = 32},
                                                                                      3)
                         : name == std::string("convnext_tiny")
                             ? models::convnext({.channels = 8, .blocks = {1, 1, 1, 1}}, 3)
                             : models::architecture(name).make(3);
  for (const Tensor& parameter : model.parameters()) parameter.detach().add_(0.01);
  model.eval();
  const Graph frozen = trace(model, {Tensor::zeros({1, 3, 32, 32})}).freeze();
  const Tensor images = seeded({3, 3, 32, 32}, 1);
  CHECK(close(frozen(images), model(images), {.relative = 1e-3, .absolute = 1e-4}));
}

TEST_CASE("a size is free only as far as tracing has shown") {
  const Tensor positions = seeded({50, 4}, 1);
  const auto attend = [&](const Tensor& tokens) {
    const Tensor x = tokens + positions.slice(0, 0, tokens.size(1));
    return nn::scaled_dot_product_attention(x, x, x, {.is_causal = true}).flatten(0, 1).var(0);
  };
  const Graph graph =
      trace(attend, {Tensor::zeros({2, 6, 4})}, {.free_sizes = {{"batch"}, {"length", 0, 1}}});
  for (const Shape& shape : {Shape{3, 50, 4}, {7, 1, 4}, {1, 13, 4}})
    CHECK(close(graph(seeded(shape, 2)), attend(seeded(shape, 2))));
  CHECK_ERROR(graph(Tensor::zeros({2, 51, 4})), "\"length\" may lie from 1 to 50", "51");

  const Graph branches =
      trace([](const Tensor& x) { return x.size(0) > 700 ? x * 2 : x * 3; }, {Tensor::zeros({4})});
  CHECK(branches(Tensor::ones({700})).sum().item() == 2100);
  CHECK_ERROR(branches(Tensor::ones({701})), "1 to 700");

  const auto pooled = [](const Tensor& x) {
    return nn::max_pool2d(nn::avg_pool2d(x, 4), 2, {.ceil_mode = true});
  };
  const Graph windows = trace(pooled, {Tensor::zeros({1, 1, 32, 8})}, {.free_sizes = {{"height", 0, 2}}});
  CHECK_ERROR(windows(Tensor::ones({1, 1, 36, 8})), "32 to 35");
  const auto by_longer = [](const Tensor& x) { return x / std::max(x.size(0), x.size(1)); };
  CHECK_ERROR(trace(by_longer, {Tensor::zeros({8, 16})}, {.free_sizes = {{"h"}, {"w", 0, 1}}}),
              "one at a time");

  const auto by_root = [](const Tensor& x) { return x / std::sqrt(static_cast<double>(x.size(0))); };
  CHECK_ERROR(trace(by_root, {Tensor::zeros({4})})(Tensor::ones({5})), "float32[4]");
  CHECK_ERROR(trace(by_root, {Tensor::zeros({4})}, {.free_sizes = {{"n"}}}), "\"n\" can't be free");
  const auto from_host = [](const Tensor& x) {
    return x * Tensor::from({static_cast<double>(x.size(0))}, {});
  };
  CHECK_ERROR(trace(from_host, {Tensor::zeros({4})})(Tensor::ones({5})), "float32[4]");
  const Graph pair = trace([](const Tensor& a, const Tensor& b) { return cat({a, b}); },
                           {Tensor::zeros({2}), Tensor::zeros({2})});
  CHECK_ERROR(pair(Tensor::zeros({3}), Tensor::zeros({4})), "the same in all inputs");
}

TEST_CASE("what a graph can't hold is refused, with the cure") {
  const Tensor x = seeded({4}, 1, {.requires_grad = true});
  CHECK_ERROR(trace([](const Tensor& in) { return in.sum().item() > 0 ? in : -in; }, {x}), "traced",
              "where()");
  CHECK_ERROR(trace([&](const Tensor& in) { return in * *x.data<float>(); }, {x}), "traced");
  CHECK_ERROR(trace([](const Tensor& in) { return in + Tensor::randn({4}); }, {x}), "randn_like");
  nn::ReLU watched;
  watched.register_forward_pre_hook([](Tensor& /*input*/) {});
  CHECK_ERROR(trace(watched, {x}), "hook");

  std::vector<float> memory(4);
  CHECK_ERROR(trace([&](const Tensor& in) { return in * Tensor::wrap(memory.data(), {4}); }, {x}),
              "wrap it outside");
  const Graph adds =
      trace([](const Tensor& in) { return Tensor::from({1}, {}).add_(in.detach().numel()) * 1; }, {x});
  CHECK((adds(x).item() == 5 && adds(x).item() == 5));

  Tensor last;
  CHECK_ERROR(trace([&](const Tensor& in) { return last = in * 2; }, {x}), "keeps a tensor");
  CHECK(close(last, x * 2));
  Tensor table;
  const auto with_table = [&](const Tensor& in) {
    return in + (table.defined() ? table : table = Tensor::arange(4.0));
  };
  CHECK(close(trace(with_table, {x})(x), x + Tensor::arange(4.0)));

  const auto reversed = [](const Tensor& in) {
    return autograd::record("reverse", in.detach() * 1, {in},
                            [](const Tensor& gradient, autograd::Gradients& to) { to.add(0, -gradient); });
  };
  const Tensor y = trace(reversed, {x})(x);
  CHECK(equal(y, x));
  CHECK_ERROR(y.sum().backward(), "reverse", "backward of its own");
}

TEST_CASE("a frozen graph has its own weights, and works out once what depends on them alone") {
  const TensorOptions options{.device = EACH_DEVICE()};
  const Tensor weight = seeded({4, 4}, 1, options).requires_grad_();
  const auto function = [&](const Tensor& x) {
    const Tensor unused = x.exp();
    const Tensor sums = Tensor::zeros({4}, options);
    sums.add_(x.detach().sum(0));
    return std::vector{matmul(x, weight.tanh().transpose(0, 1)) + sums, weight[0]};
  };
  const Tensor x = seeded({3, 4}, 2, options);
  const Graph frozen = trace(function, {x}).freeze();
  const std::vector<Tensor> expected{function(x)[0], weight[0].clone()};
  weight.detach().zero_();
  for (int round = 0; round < 2; ++round) {
    const std::vector<Tensor> results = frozen.run({x});
    for (const int i : {0, 1}) {
      CHECK(close(results[i], expected[i]));
      CHECK_FALSE(results[i].requires_grad());
      results[i].zero_();
    }
  }
  for (const char* gone : {"tanh", "permute", "exp("}) CHECK(printed(frozen).find(gone) == std::string::npos);

  nn::Sequential model = traced_network();
  CHECK_ERROR(trace(model, {Tensor::zeros({2, 3, 8, 8})}).freeze(), "evaluation mode");
  nn::BatchNorm2d norm(3);
  CHECK_ERROR(trace(norm, {Tensor::zeros({2, 3, 8, 8})}).freeze(), "running_mean", "evaluation mode");
}

}  // namespace
}  // namespace wick::test
