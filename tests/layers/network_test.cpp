// Modules of one's own, and deep copies.
#include <filesystem>
#include <map>
#include <sstream>
#include <thread>

#include <wick/core/autograd.h>
#include <wick/core/random.h>
#include <wick/layers/attention.h>
#include <wick/layers/deep_copy.h>
#include <wick/layers/models/models.h>
#include <wick/layers/module_list.h>
#include <wick/layers/resize.h>
#include <wick/layers/summary.h>
#include <wick/tests/layers/training.h>
#include <wick/tests/support/errors.h>

// NOLINTBEGIN(cppcoreguidelines-slicing): arithmetic wants only a parameter's tensor.
namespace wick::network_test {
namespace {

using test::equal;

/// Multiplies one feature by a number.
nn::Linear times(double factor) {
  nn::Linear layer(1, 1, {.bias = false});
  layer.weight.detach().fill_(factor);
  return layer;
}

Tensor number(double value) { return Tensor::full({1, 1}, value); }

std::string keys(const nn::Module& model) {
  std::string text;
  for (const NamedTensor& entry : model.state_dict()) text += entry.name + ' ';
  return text;
}

/// 2x + gain × t × rate
struct Block : nn::Network<Block> {
  nn::Linear layer = child("layer", times(2));
  nn::Parameter gain = parameter("gain", Tensor::ones({1}));
  nn::Parameter calls = buffer("calls", Tensor::zeros({}));
  nn::Shared<double> rate{1};

  Tensor forward(const Tensor& x, const Tensor& t) {
    calls = calls + 1;
    return layer(x) + gain * t * *rate;
  }
};

struct Stack : nn::Network<Stack> {
  Block first = child("first", Block());
  nn::ModuleList<Block> rest = child("rest", nn::ModuleList(2, [](int) { return Block(); }));

  Tensor forward(const Tensor& x) {
    Tensor y = first(x, x);
    for (Block& block : rest) y = block(y, x);
    return y;
  }
};

struct Splitter : nn::Network<Splitter> {
  nn::Linear layer = child("layer", times(2));

  std::pair<int, std::vector<Tensor>> forward(const Tensor& x, const std::vector<Tensor>& more, int tag = 0) {
    return {tag, {layer(x), cat(more)}};
  }
};

TEST_CASE("a network has its members' keys, and is called with its own arguments") {
  Stack model;
  CHECK(keys(model.first) == "gain calls layer.weight ");
  CHECK(keys(model.rest) == "0.gain 0.calls 0.layer.weight 1.gain 1.calls 1.layer.weight ");
  CHECK(equal(model(number(1)), {15}));
  CHECK(equal(model.get_submodule("rest.1").named_buffers()[0].tensor, {1}));
  nn::Module& any = model;
  CHECK(equal(any(number(1)), {15}));
  CHECK(equal(nn::Sequential{model, times(2)}(number(1)), {30}));
  CHECK_ERROR(any.get_submodule("first")(number(1)), "Block", "forward()", "TaskFor");
  CHECK_ERROR(any.get_submodule("rest")(number(1)), "ModuleList", "forward()");
  struct Misnamed : nn::Network<Stack> {};
  CHECK_ERROR(Misnamed()(number(1)), "Misnamed", "Stack");
  CHECK_ERROR(model.rest[2], "no layer 2 among 2");
  CHECK(&model.rest[-1] == &model.rest[1]);

  std::ostringstream text;
  text << model.first;
  CHECK(text.str() == "Block(\n  (layer): Linear(in_features=1, out_features=1, bias=False)\n)");

  nn::ModuleList<> mixed;
  mixed.append(times(-3)).append(nn::ReLU());
  CHECK(equal(mixed[1](mixed[0](number(-1))), {3}));
}

TEST_CASE("forward may take nothing, return nothing, and change its arguments, with or without hooks") {
  struct Odd : nn::Network<Odd> {
    static Tensor forward() { return number(7); }
    static void forward(Tensor& sum, std::unique_ptr<int> term) { sum = sum + *term; }
    static std::string forward(const std::filesystem::path& path) { return path.stem(); }
    static std::map<std::string, std::optional<Tensor>> forward(const Tensor& x, bool) {
      return {{"x", x}, {"none", {}}};
    }
  };
  Odd model;
  const bool is_hooked = GENERATE(false, true);
  std::vector<std::pair<size_t, size_t>> seen;
  if (is_hooked) {
    model.register_call_hook(
        [&](const auto& in, const auto& out) { seen.emplace_back(in.size(), out.size()); });
    model.register_backward_hook([](const Tensor&, const Tensor&) {});
  }
  Tensor sum = model();
  model(sum, std::make_unique<int>(2));
  CHECK(equal(sum, {9}));
  CHECK(model(std::filesystem::path("a.png")) == "a");
  CHECK(equal(*model(sum, true).at("x"), {9}));
  CHECK(seen == (is_hooked ? decltype(seen){{0, 1}, {1, 0}, {0, 0}, {1, 1}} : decltype(seen)()));
}

TEST_CASE("hooks and summaries work with any forward") {
  Splitter model;
  const Tensor x = number(1).requires_grad_();
  const std::vector<Tensor> more{number(5), number(6)};
  const std::string table = nn::summary(model, x, more);
  CHECK_THAT(table, ContainsSubstring("layer  Linear(1, 1, bias=false)  [1, 1]") &&
                        ContainsSubstring("[1, 1], [1, 1], [1, 1] to [1, 1], [2, 1], with 1 param"));
  CHECK_FALSE(model.has_hooks());

  std::vector<Tensor> gradients;
  model.register_forward_pre_hook([](Tensor& input) { input = input * 10; });
  model.register_forward_hook([](const Tensor& input, Tensor& output) { output = output + input; });
  model.register_call_hook([](const auto& inputs, auto& outputs) { outputs[1] = outputs[1] + inputs[2]; });
  model.register_backward_hook([&](const Tensor& in, const Tensor& out) { gradients = {in, out}; });
  const auto [tag, outputs] = model(x, more, 4);
  CHECK(tag == 4);
  CHECK(equal(outputs[0], {30}));
  CHECK(equal(outputs[1], {11, 12}));
  CHECK(equal(x, {1}));
  (outputs[0] * 5).sum().backward();
  CHECK(equal(cat(gradients), {15, 5}));

  model.register_call_hook([](const auto&, auto& results) { results.clear(); });
  CHECK_ERROR(model(x, more), "number", "from 2 to 0");

  Stack stack;
  CHECK_THAT(nn::summary(stack, x), ContainsSubstring("rest.1.layer  Linear"));
}

TEST_CASE("assigning to a network's member changes all its copies, and what they list") {
  Stack model;
  nn::Sequential outer{model};
  Stack copy = model;
  const auto check_all = [&](double expected) {
    CHECK(equal(cat({model(number(1)), copy(number(1)), outer(number(1))}), {expected, expected, expected}));
    CHECK(outer.parameters()[0].is(copy.first.gain));
    CHECK(outer.parameters()[1].is(copy.first.layer.weight));
  };
  model.first.layer = times(3);
  check_all(19);
  copy.first.gain = Tensor::zeros({1});
  check_all(15);
  CHECK(model.first.gain.requires_grad());
  *model.rest[1].rate = 2;
  check_all(16);
  const Block replaced = model.first;
  model.first = Block();
  check_all(16);
  CHECK(equal(replaced.layer.weight, {3}));
  CHECK(equal(replaced.gain, {0}));
  model.first.layer = times(1);  // The new block's members are members too.
  check_all(12);
  model.rest[0] = replaced;
  check_all(14);
  model.rest.append(Block());
  check_all(29);

  SECTION("but assigning to a handle that was copied out of it doesn't") {
    nn::Linear layer = model.first.layer;
    auto gain = model.first.gain;
    layer = times(100);
    gain = gain * 100;
    check_all(29);
  }
  SECTION("nor does assigning to the whole network") {
    Stack other = model;
    other = Stack();
    other.first.layer = times(0);
    check_all(29);
    CHECK(equal(other(number(1)), {7}));
    CHECK(other.parameters()[1].is(other.first.layer.weight));
  }
}

TEST_CASE("members may be registered in a constructor's body, be absent, and be tied or swapped") {
  struct Late : nn::Network<Late> {
    Late() {
      a = child("a", nn::Sequential{times(2)});
      b = child("b", nn::Sequential{times(3)});
      shift = parameter("shift", {});
    }
    nn::Sequential a, b, chosen;
    nn::Parameter shift, noted;
  };
  Late model;
  const Late copy = model;
  CHECK(keys(copy) == "a.0.weight b.0.weight ");
  std::swap(model.a, model.b);
  model.shift = number(4);
  // These two aren't registered, and stay so.
  model.chosen = model.a;
  model.chosen = nn::Sequential();
  model.noted = model.shift;
  model.noted = number(0);
  CHECK(equal(cat(copy.parameters()), {4, 3, 2}));
  CHECK(equal(copy.a.parameters()[0], {3}));
  model.b = model.a;
  CHECK(equal(cat(copy.parameters()), {4, 3}));
}

TEST_CASE("threads may copy one network at once") {
  Stack model;
  {
    std::vector<std::jthread> threads(3);
    for (std::jthread& thread : threads)
      thread = std::jthread([&model] { const std::vector<Stack> copies(200, model); });
  }
  model.first.layer = times(3);
  CHECK(equal(model(number(1)), {19}));
}

TEST_CASE("a deep copy of each of the library's families computes the same, and shares nothing") {
  const Device device = EACH_DEVICE();
  manual_seed(1);
  const std::vector<std::function<nn::Sequential()>> families{
      [] { return models::airbench94(3, 24); },
      [] { return models::mobilenet_v2(3, 0.1); },
      [] { return models::resnet({.blocks = {2, 1, 1, 1}, .bottleneck = false, .channels = 4}, 3); },
      [] { return models::resnet({.blocks = {1, 1, 1, 1}, .channels = 4}, 3); },
      [] { return models::efficientnet({.width = 0.1, .depth = 0.3}, 3); },
      [] { return models::convnext({.channels = 4, .blocks = {1, 1, 1, 1}}, 3); },
      [] { return models::vision_transformer({16, 2, 2, 8, 8, 32}, 3); },
      [] { return nn::Sequential{nn::Pad({1, 1}), nn::Upsample({.scale_factor = 2}), nn::GroupNorm(1, 3)}; }};
  const Tensor images = test::seeded({2, 3, 32, 32}, 1, {.device = device});
  for (const auto& make : families) {
    nn::Sequential model = make();
    model.to(device).eval();
    for (const Tensor& parameter : model.parameters()) parameter.detach().add_(0.01);
    nn::Sequential copy = nn::deep_copy(model);
    REQUIRE(test::all_close(copy.state_dict(), model.state_dict(), 0));
    const Tensor expected = model(images).detach();
    for (const auto& [key, tensor] : model.state_dict()) tensor.fill_(7);
    model.train();
    const Tensor output = copy(images);
    CHECK(equal(output, expected));
    output.sum().backward();
    for (const Tensor& parameter : copy.parameters())
      CHECK(parameter.grad().defined() == parameter.requires_grad());
    CHECK(std::ranges::none_of(model.parameters(), [](const Tensor& each) { return each.grad().defined(); }));
  }
}

TEST_CASE("a deep copy has ties, frozen weights, modes, options and hooks of its own") {
  nn::Linear first = times(2), second = times(0), frozen = times(3);
  second.weight = first.weight;
  frozen.weight.requires_grad_(false);
  nn::Dropout dropout(0.5);
  dropout.eval();
  nn::Sequential model{first, second, frozen, dropout, dropout};
  const nn::HookHandle hook = model.register_forward_hook([](const Tensor&, Tensor& y) { y = y + 1; });
  model(number(1)).sum().backward();

  const std::shared_ptr<nn::Module> original = std::make_shared<nn::Sequential>(model);
  const std::shared_ptr<nn::Module> copy =
      GENERATE(true, false) ? nn::deep_copy(original) : nn::deep_copy(*original);
  const std::vector<Tensor> parameters = copy->parameters();
  REQUIRE(parameters.size() == 2);
  CHECK((parameters[0].requires_grad() && !parameters[0].grad().defined() && !parameters[1].requires_grad()));
  hook.remove();
  dropout.train();
  dropout.p = 1;
  first.weight.detach().zero_();
  CHECK(equal((*copy)(number(1)), {13}));
  CHECK(copy->get_submodule("3").as<nn::Dropout>().p == 0.5);
  copy->get_submodule("3").as<nn::Dropout>().p = 0.25;
  CHECK((copy->get_submodule("4").as<nn::Dropout>().p == 0.25 && dropout.p == 1));
}

TEST_CASE("a deep copy of a network has members of its own, which stay registered") {
  Stack model;
  Stack copy = nn::deep_copy(model);
  model.first.gain.detach().zero_();
  model.rest[0].layer = times(0);
  *model.rest[1].rate = 0;
  CHECK(equal(copy(number(1)), {15}));
  CHECK(equal(model.first.calls, {0}));

  copy.first.layer = times(3);
  *copy.get_submodule("first").as<Block>().rate = 0;
  CHECK(equal(copy(number(1)), {15}));
  CHECK(copy.parameters()[1].is(copy.first.layer.weight));
  CHECK(equal(model.first.layer.weight, {2}));

  nn::Linear part = nn::deep_copy(model.first.layer);
  part = times(9);
  CHECK(equal(model.parameters()[1], {2}));
}

TEST_CASE("a deep copy rebinds the layers and parameters that a function has captured by value") {
  nn::Linear layer = times(2);
  nn::Sequential model;
  const nn::Parameter shift = model.parameter("shift", number(1));
  model.append(nn::Lambda("Again", [layer, shift](const Tensor& x) mutable { return layer(x) + shift; }))
      .append(layer);
  nn::Sequential copy = nn::deep_copy(model);
  for (const Tensor& parameter : copy.parameters()) parameter.detach().fill_(3);
  CHECK(equal(cat({model(number(1)), copy(number(1))}), {6, 18}));
}

TEST_CASE("a deep copy that would share anything is refused, with the cure") {
  struct Subclass : nn::Module {
    Tensor forward(Tensor input) override { return (*layer)(std::move(input)); }
    std::shared_ptr<nn::Linear> layer = register_module("layer", times(2));
  };
  CHECK_ERROR(nn::deep_copy(nn::Sequential{Subclass()}), "Subclass", "nn::Network");
  CHECK_ERROR(nn::deep_copy(std::make_shared<Subclass>()), "Subclass", "nn::Network");
  CHECK_ERROR(nn::deep_copy(std::shared_ptr<nn::Module>()), "null");
  struct Sliced : Block {};
  CHECK_ERROR(nn::deep_copy(Sliced()), "Sliced", "nn::Network");
  struct Pointer : nn::Network<Pointer> {
    std::shared_ptr<nn::Linear> layer = register_module("layer", times(2));
  };
  CHECK_ERROR(nn::deep_copy(nn::Sequential{Pointer()}), "\"0.layer\"", "shared_ptr", "child()");
  struct Plain : nn::Network<Plain> {
    Tensor gain = register_parameter("gain", number(1));
  };
  CHECK_ERROR(nn::deep_copy(Plain()), "\"gain\"", "nn::Parameter");

  nn::Linear layer = times(2);
  const auto with = [&](auto function) { return nn::Sequential{nn::Lambda("Tied", function), layer}; };
  CHECK_ERROR(nn::deep_copy(with([weight = layer.weight](const Tensor& x) { return x * weight; })),
              "\"1.weight\"", "plain Tensor");
  CHECK_ERROR(nn::deep_copy(with([&](const Tensor& x) { return x * layer.weight; })), "Tied", "by value");
  // A pointer shows only at the call.
  nn::Sequential copy = nn::deep_copy(with([pointer = &layer](const Tensor& x) { return (*pointer)(x); }));
  CHECK_ERROR(copy(number(1)), "Tied", "pointer", "by value");

  // A refusal leaves copying as it was, and sharing on purpose is allowed.
  copy.replace({"0", layer});
  layer.weight = number(5);
  CHECK(equal(copy(number(1)), {10}));
}

}  // namespace
}  // namespace wick::network_test
// NOLINTEND(cppcoreguidelines-slicing)
