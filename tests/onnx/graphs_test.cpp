// Loaded graphs beside wick's own functions. scripts/onnx/node_tests.py has ONNX's tests of each operator.
#include <cfloat>
#include <cmath>
#include <future>
#include <numbers>
#include <sstream>

#include <wick/core/autocast.h>
#include <wick/core/autograd.h>
#include <wick/core/ops/functional.h>
#include <wick/core/profiler.h>
#include <wick/tests/onnx/sketch.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/dice.h>
#include <wick/tests/support/errors.h>

namespace wick::test {
namespace {

using enum onnx::ElementType;
constexpr Tolerance kSums{1e-4, 1e-5};

std::string printed(const Graph& graph) { return (std::ostringstream() << graph).str(); }

Tensor integers(const Shape& values) {
  Tensor tensor = Tensor::empty({std::ssize(values)}, {DType::int64});
  std::ranges::copy(values, tensor.data<int64_t>());
  return tensor;
}

/// A convolution, a BatchNorm, a residual block without one, and a head that flattens by its input's shape.
struct SmallNetwork {
  SmallNetwork() {
    const onnx::Attribute pads{"pads", Shape{1, 1, 1, 1}};
    Names w;
    for (const Tensor& weight : weights) w.push_back(s.stored(weight.clone()));
    const auto stem = s("Conv", {s.input({-1, 3, 6, 6}), w[0]}, {pads});
    const auto x =
        s("Relu", {s("BatchNormalization", {stem, w[1], w[2], s.stored(mean), s.stored(variance)})});
    const auto y = s("Relu", {s("Add", {x, s("Conv", {x, w[3], w[4]}, {pads})})});
    const auto batch =
        s("Unsqueeze", {s("Gather", {s("Shape", {y}), s.number(0, DType::int64)}), s.list({0})});
    const auto rows = s("Reshape", {y, s("Concat", {batch, s.list({-1})}, {{"axis", int64_t{0}}})});
    s.output(s("Mul", {s("Add", {s("MatMul", {rows, s("Transpose", {w[5]})}), w[6]}), s.number(0.5)}));
  }

  Tensor expected(const Tensor& images) const {
    const Tensor x = nn::batch_norm(nn::conv2d(images, weights[0], {}, {.padding = 1}),
                                    {mean, variance, {}, weights[1], weights[2]})
                         .relu();
    const Tensor y = (x + nn::conv2d(x, weights[3], weights[4], {.padding = 1})).relu();
    return nn::linear(y.flatten(1), weights[5], weights[6]) * 0.5;
  }

  std::vector<Tensor> weights{
      seeded({8, 3, 3, 3}, 1), seeded({8}, 2),           seeded({8}, 3), seeded({8, 8, 3, 3}, 4) / 8,
      seeded({8}, 5),          seeded({1, 288}, 6) / 16, seeded({1}, 7)};
  Tensor mean = seeded({8}, 8), variance = seeded({8}, 9) + 2;
  Sketch s;
};

TEST_CASE("a loaded network predicts, frozen or not, and has the gradients of its weights") {
  const Device device = EACH_DEVICE();
  const SmallNetwork network;
  const Graph graph = network.s.load().to(device);
  const Graph frozen = graph.freeze();
  for (const int64_t batch : {2, 3, 2}) {
    const Tensor images = seeded({batch, 3, 6, 6}, 10);
    CHECK(close(graph(images.to(device)), network.expected(images), kSums));
    CHECK(close(frozen(images.to(device)), network.expected(images), kSums));
  }
  const Tensor images = seeded({2, 3, 6, 6}, 11);
  for (const Tensor& weight : network.weights) weight.requires_grad_();
  network.expected(images).square().sum().backward();
  graph(images.to(device)).square().sum().backward();
  const std::vector<Tensor> parameters = graph.parameters();
  REQUIRE(parameters.size() == network.weights.size());
  for (size_t i = 0; i < parameters.size(); ++i)
    CHECK(close(parameters[i].grad(), network.weights[i].grad(), {1e-3, 1e-4}));

  parameters.back().detach().add_(2);
  CHECK(close(graph(images.to(device)), network.expected(images) + 1, kSums));
  CHECK(close(frozen(images.to(device)), network.expected(images), kSums));
  CHECK(close(frozen.to(Device::cpu)(images), network.expected(images), kSums));
  CHECK(frozen.parameters().empty());
  CHECK(equal(onnx::stored_model(graph)->graph.initializers[6].value.tensor, parameters.back()));
  CHECK_ERROR(graph(seeded({2, 3, 6, 5}, 1, {.device = device})), "sketch", "float32[batch, 3, 6, 6]",
              "[2, 3, 6, 5]");
}

TEST_CASE("a loaded graph follows autocast, and threads share a frozen one") {
  const SmallNetwork network;
  const Graph graph = network.s.load();
  const Graph frozen = graph.freeze();
  const Tensor images = seeded({2, 3, 6, 6}, 10);
  const Tensor expected = network.expected(images);
  for (const Graph& each : {graph, frozen}) {
    const Autocast narrow(DType::bfloat16);
    const Tensor result = each(images);
    CHECK(close(result, expected, {0.05, 0.05}));
    CHECK_FALSE(close(result, expected, kSums));
  }
  const auto predict = [&] { return frozen(images).to_vector(); };
  std::future<std::vector<double>> results[] = {std::async(std::launch::async, predict),
                                                std::async(std::launch::async, predict)};
  for (auto& result : results) CHECK(close(expected, result.get(), kSums));
}

TEST_CASE("a frozen graph has no kernel for shape arithmetic, a bias, a residual or a ReLU") {
  const SmallNetwork network;
  const Graph frozen = network.s.load().freeze();
  const Tensor images = seeded({2, 3, 6, 6}, 10);
  frozen(images);
  Names kernels;
  Profiler profiler({.repeat = 1}, [&](const Profile& profile) {
    for (const Profile::Span& span : profile.spans) kernels.push_back(span.name);
  });
  frozen(images);
  profiler.step();
  INFO(Catch::Detail::stringify(kernels));
  CHECK(std::ranges::count(kernels, "conv_forward") == 2);
  CHECK(std::ranges::count(kernels, "map") == 1);  // The last factor.
  CHECK(std::ranges::count(kernels, "epilogue") + std::ranges::count(kernels, "gather") == 0);
}

TEST_CASE("a loaded graph can be traced, with a free batch") {
  const SmallNetwork network;
  const Graph graph = network.s.load();
  const Graph traced = trace([&](const Tensor& x) { return graph(x) + 1; }, {seeded({2, 3, 6, 6}, 1)});
  const Tensor images = seeded({5, 3, 6, 6}, 2);
  CHECK(close(traced(images), network.expected(images) + 1, kSums));
}

TEST_CASE("spelled-out LayerNorm and GELU become one step each") {
  const Device device = EACH_DEVICE();
  const int axis = GENERATE(-1, 1);
  const Tensor x = seeded({2, 4, 4}, 1);
  const Tensor weight = seeded(GENERATE(Shape{4}, Shape{4, 1}), 2);
  const Tensor bias = seeded({4}, 3);
  Sketch s;
  const auto mean = [&](const std::string& of) { return s("ReduceMean", {of}, {{"axes", Shape{axis}}}); };
  const auto input = s.input(x.shape());
  const auto centred = s("Sub", {input, mean(input)});
  const auto deviation = s("Sqrt", {s("Add", {mean(s("Pow", {centred, s.number(2)})), s.number(0.01)})});
  const auto y = s("Add", {s("Mul", {s.stored(weight), s("Div", {centred, deviation})}), s.stored(bias)});
  const auto gate = s("Add", {s("Erf", {s("Div", {y, s.number(std::numbers::sqrt2)})}), s.number(1)});
  const Graph graph = s.output(s("Mul", {s("Mul", {y, gate}), s.number(0.5)})).load().to(device);
  const Tensor normal = (x - x.mean(axis, true)) / (x.var(axis, {0, true}) + 0.01).sqrt();
  CHECK(close(graph(x.to(device)), (normal * weight + bias).gelu(), kSums));
  CHECK_THAT(printed(graph), ContainsSubstring("wick.LayerNorm") && ContainsSubstring("wick.Gelu") &&
                                 !ContainsSubstring("Mul"));

  // A value inside the pattern that is needed elsewhere keeps its steps.
  const Graph with_more = s.output(deviation).load();
  CHECK(close(with_more.run({x})[1], (x.var(axis, {0, true}) + 0.01).sqrt(), kSums));
}

TEST_CASE("spelled-out attention becomes one step, which falls back to its parts for another axis") {
  const Device device = EACH_DEVICE();
  const int axis = GENERATE(-1, 2);
  std::vector<Tensor> x{seeded({2, 2, 3, 8}, 1), seeded({2, 2, 8, 5}, 2), seeded({2, 2, 5, 4}, 3),
                        Tensor::zeros({2, 1, 1, 5})};
  x[3][0].slice(-1, 3).fill_(-FLT_MAX);
  x[3][1].fill_(-FLT_MAX);  // Then all keys count alike.
  Sketch s;
  Names in;
  for (const Tensor& each : x) in.push_back(s.input(each.shape()));
  const auto scores = s("Add", {in[3], s("Div", {s("MatMul", {in[0], in[1]}), s.number(3)})});
  const Graph graph =
      s.output(s("MatMul", {s("Softmax", {scores}, {{"axis", int64_t{axis}}}), in[2]})).load().to(device);
  const Tensor expected = matmul(nn::softmax(matmul(x[0], x[1]) / 3 + x[3], axis), x[2]);
  for (Tensor& each : x) each = each.to(device);
  CHECK(close(graph.freeze().run(x)[0], expected, kSums));
  CHECK_THAT(printed(graph), ContainsSubstring("wick.Attention") && !ContainsSubstring("Softmax"));
}

TEST_CASE("branches, loops and sizes may depend on the inputs' values, in a frozen graph too") {
  const Device device = EACH_DEVICE();
  Sketch s, body, yes, no;
  const auto x = s.input({3});
  const auto trips = s.input({}, int64);
  const auto factor = s.stored(Tensor::from({2, 1, -1}, {3}));
  body.input({}, int64);
  body.output(body.input({}, boolean), boolean);
  const auto next = body("Mul", {body.input({3}), factor});
  body.output(next).output(next);
  const auto last = s("Loop", {trips, s.number(1, DType::boolean), x}, {body.as_attribute("body")}, 2);
  yes.output(yes("Neg", {last}));
  no.output(last);
  const auto is_large = s("Greater", {s("ReduceSum", {last}), s.number(5)});
  s.output(s("If", {is_large}, {yes.as_attribute("then_branch"), no.as_attribute("else_branch")}));
  s.output(last + "'").output(s("NonZero", {x}), int64);
  const Graph graph = s.load().to(device);
  const auto inputs = [&](double count) {
    return std::vector{Tensor::from({1, 0, 1}, {3}, {.device = device}),
                       Tensor::full({}, count, {DType::int64, device})};
  };
  for (const Graph& each : {graph, graph.freeze()}) {
    CHECK(equal(each.run(inputs(1))[0], {2, 0, -1}));
    const std::vector<Tensor> results = each.run(inputs(3));
    CHECK(equal(results[0], {-8, 0, 1}));
    CHECK(equal(results[1], {2, 0, -1, 4, 0, 1, 8, 0, -1}));
    CHECK(equal(results[2], {0, 2}));
  }
  graph.run(inputs(3))[0].sum().backward();
  CHECK(equal(graph.parameters().at(0).grad(), {-12, 0, -3}));
}

TEST_CASE("integers are divided exactly, and wrap around in a narrower type") {
  const Device device = EACH_DEVICE();
  Shape a{INT64_MAX, INT64_MAX, -INT64_MAX, 6}, b{1, INT64_MAX, 3, -3};
  for (int round = 0; round < sweep_rounds(500); ++round) {
    a.push_back(static_cast<int64_t>(seeded_bits(1, round)) >> seeded_bits(2, round) % 63);
    b.push_back(static_cast<int64_t>(seeded_bits(3, round)) >> seeded_bits(4, round) % 63);
    if (b.back() == 0) b.back() = 1;
  }
  Sketch s;
  const Names in{s.input({-1}, int64), s.input({-1}, int64)};
  s.output(s("Div", in), int64).output(s("Mod", in), int64).output(s("BitwiseXor", in), int64);
  s.output(s("Cast", {in[0]}, {{"to", static_cast<int64_t>(int32)}}), int32);
  const Names shifted{in[0], s("Mod", {in[1], s.number(66, DType::int64)})};
  for (const std::string way : {"LEFT", "RIGHT"})
    s.output(s("BitShift", shifted, {{"direction", way}}), int64);
  const std::vector<Tensor> results =
      s.load(28).to(device).run({integers(a).to(device), integers(b).to(device)});
  std::vector<Shape> expected(6);
  for (size_t i = 0; i < a.size(); ++i) {
    const int64_t rest = a[i] % b[i];
    expected[0].push_back(a[i] / b[i]);
    expected[1].push_back(rest != 0 && (rest < 0) != (b[i] < 0) ? rest + b[i] : rest);
    expected[2].push_back(a[i] ^ b[i]);
    expected[3].push_back(static_cast<int32_t>(a[i]));
    const int64_t count = (b[i] % 66 + 66) % 66;
    expected[4].push_back(count > 63 ? 0 : a[i] << count);
    expected[5].push_back(a[i] >> std::min<int64_t>(count, 63));
  }
  for (size_t i = 0; i < expected.size(); ++i)
    CHECK(results[i].to(Device::cpu).ne(integers(expected[i])).sum().item() == 0);
}

TEST_CASE("the inverse functions that wick has no step for agree with the C library's") {
  const Device device = EACH_DEVICE();
  const std::pair<const char*, double (*)(double)> functions[] = {
      {"Asin", std::asin},   {"Acos", std::acos},   {"Atan", std::atan},
      {"Asinh", std::asinh}, {"Acosh", std::acosh}, {"Atanh", std::atanh}};
  std::vector<double> x = seeded_values(sweep_rounds(200), 1, -15, 15);
  for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(std::exp(x[i]) * (i % 2 == 0 ? 1 : -1));
  x.insert(x.end(), {0, 1, -1, 0x1p100});
  for (const auto& [name, function] : functions) {
    INFO(name);
    Sketch s;
    std::vector<double> expected(x.size());
    std::ranges::transform(x, expected.begin(), function);
    const Graph graph = s.output(s(name, {s.input({-1})})).load().to(device);
    CHECK(close(graph(Tensor::from(x, {std::ssize(x)}, {.device = device})), expected, {2e-6, 0}));
  }
}

TEST_CASE("a result never shares a weight's memory") {
  Sketch s;
  s.input({1});
  const Graph graph = s.output(s("Transpose", {s.stored(Tensor::ones({1, 2}))})).load();
  for (const Graph& each : {graph, graph.freeze()}) {
    each(Tensor::ones({1})).detach().zero_();
    CHECK(equal(each(Tensor::ones({1})), {1, 1}));
  }
}

TEST_CASE("all that wick lacks is named in one message") {
  Sketch s, body;
  const auto x = s.input({2}, float64);
  body.output(body("Det", {x}));
  s("If", {x}, {body.as_attribute("then_branch"), body.as_attribute("else_branch")});
  s("wick.Silu", {x});
  s("Relu", {x}, {{"slope", 1.0F}});
  s.output(s("Gelu", {x})).graph.nodes.back().domain = "com.microsoft";
  CHECK_ERROR(s.load(), "sketch: wick doesn't support the operators Det, com.microsoft.Gelu, wick.Silu; ",
              "the attribute slope of Relu", "the type float64");

  Sketch newer;
  newer.output(newer("Pad", {newer.input({2}), newer.list({1, 1})}, {{"mode", std::string("mirror")}}));
  CHECK_ERROR(newer.load(99), "the opset 99");
  CHECK_ERROR(newer.load()(Tensor::ones({2})), "Pad", "wick doesn't support mode=\"mirror\"");
}

TEST_CASE("a tensor or a loop past its limit is refused") {
  Sketch large;
  large.output(large("ConstantOfShape", {large.list({1 << 16, 1 << 16})}));
  CHECK_ERROR(large.load().run({}), "ConstantOfShape", "[65536, 65536]", "limit of 2147483648 elements");
  CHECK_ERROR(large.load().freeze(), "limit of 2147483648 elements");

  Sketch endless, body;
  body.input({}, int64);
  body.output(body.input({}, boolean), boolean);
  body.output(body.input({}));
  endless.output(endless("Loop", {"", "", endless.number(1)}, {body.as_attribute("body")}));
  CHECK_ERROR(endless.load().run({}), "limit of 100000 trips");
}

}  // namespace
}  // namespace wick::test
