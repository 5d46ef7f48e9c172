#include <cmath>
#include <functional>
#include <string>

#include <wick/core/autograd.h>
#include <wick/kernels/runtime/range_listener.h>
#include <wick/tests/optim/training.h>

namespace wick::test {
namespace {

/// One weight and its state, for the rules as their papers give them, in double.
struct Element {
  double weight, first = 0, second = 0;
  int steps = 0;
};

void update(Element& x, double gradient, const optim::SGDOptions& options) {
  gradient += options.weight_decay * x.weight;
  x.first = options.momentum * x.first + gradient;
  x.weight -= options.lr * (options.nesterov ? gradient + options.momentum * x.first : x.first);
}

template <class Options>
void follow_moments(Element& x, double gradient, const Options& options) {
  ++x.steps;
  x.first = options.beta1 * x.first + (1 - options.beta1) * gradient;
  x.second = options.beta2 * x.second + (1 - options.beta2) * gradient * gradient;
  const double mean = x.first / (1 - std::pow(options.beta1, x.steps));
  const double square = x.second / (1 - std::pow(options.beta2, x.steps));
  x.weight -= options.lr * mean / (std::sqrt(square) + options.eps);
}

void update(Element& x, double gradient, const optim::AdamOptions& options) {
  follow_moments(x, gradient + options.weight_decay * x.weight, options);
}

void update(Element& x, double gradient, const optim::AdamWOptions& options) {
  x.weight -= options.lr * options.weight_decay * x.weight;
  follow_moments(x, gradient, options);
}

void update(Element& x, double gradient, const optim::AdadeltaOptions& options) {
  gradient += options.weight_decay * x.weight;
  x.first = options.rho * x.first + (1 - options.rho) * gradient * gradient;
  const double delta = gradient * std::sqrt((x.second + options.eps) / (x.first + options.eps));
  x.second = options.rho * x.second + (1 - options.rho) * delta * delta;
  x.weight -= options.lr * delta;
}

void update(Element& x, double gradient, const optim::RMSpropOptions& options) {
  gradient += options.weight_decay * x.weight;
  x.first = options.alpha * x.first + (1 - options.alpha) * gradient * gradient;
  x.second = options.momentum * x.second + gradient / (std::sqrt(x.first) + options.eps);
  x.weight -= options.lr * x.second;
}

using Update = std::function<void(Element&, double)>;

/// A parameter's values after train().
std::vector<double> reference(const Parameters& initial, int index, const Update& rule) {
  std::vector<Element> elements;
  for (const double weight : initial[index].to_vector()) elements.push_back({weight});
  for (int step = 0; step < kSteps; ++step) {
    const Tensor gradient = gradient_of(initial, index, step);
    if (!gradient.defined()) continue;
    const std::vector<double> gradients = gradient.to_vector();
    for (size_t i = 0; i < elements.size(); ++i) rule(elements[i], gradients[i]);
  }
  std::vector<double> weights;
  weights.reserve(elements.size());
  for (const Element& element : elements) weights.push_back(element.weight);
  return weights;
}

struct Case {
  std::string name;
  std::function<optim::Optimizer(const Parameters&)> make;
  Update rule;
};

template <class Rule, class Options>
Case make_case(const char* name, Options options) {
  return {name, [=](const Parameters& parameters) -> optim::Optimizer { return Rule(parameters, options); },
          [=](Element& x, double gradient) { update(x, gradient, options); }};
}

std::vector<Case> cases() {
  using namespace optim;
  return {
      make_case<SGD>("sgd", SGDOptions{.lr = 0.1}),
      make_case<SGD>("sgd_momentum", kMomentum),
      make_case<SGD>("sgd_nesterov",
                     SGDOptions{.lr = 0.1, .momentum = 0.8, .weight_decay = 0.05, .nesterov = true}),
      make_case<Adam>("adam_defaults", AdamOptions{}),
      make_case<Adam>("adam", kAdam),
      make_case<AdamW>("adamw_defaults", AdamWOptions{}),
      make_case<AdamW>("adamw", AdamWOptions{.lr = 0.1, .weight_decay = 0.3}),
      make_case<Adadelta>("adadelta_defaults", AdadeltaOptions{}),
      make_case<Adadelta>("adadelta",
                          AdadeltaOptions{.lr = 0.5, .rho = 0.7, .eps = 0.01, .weight_decay = 0.1}),
      make_case<RMSprop>("rmsprop_defaults", RMSpropOptions{}),
      make_case<RMSprop>(
          "rmsprop",
          RMSpropOptions{.lr = 0.05, .alpha = 0.8, .eps = 0.01, .weight_decay = 0.1, .momentum = 0.7}),
  };
}

TEST_CASE("optimizers give PyTorch's weights") {
  const Device device = EACH_DEVICE();
  for (const Case& each : cases()) {
    CAPTURE(device, each.name);
    const Parameters parameters = make_parameters(device);
    optim::Optimizer optimizer = each.make(parameters);
    train(optimizer, parameters);
    CHECK(close(joined(parameters), kPyTorch[each.name], kRounding));
  }
}

TEST_CASE("optimizers follow their formulas at any size") {
  const Device device = EACH_DEVICE();
  const std::vector<Shape> shapes = {{1}, {2049}, {0}, {}, {2048}, {3, 5, 17, 19}};
  const Parameters initial = make_parameters(Device::cpu, shapes);
  for (const Case& each : cases()) {
    const Parameters parameters = make_parameters(device, shapes);
    optim::Optimizer optimizer = each.make(parameters);
    train(optimizer, parameters);
    for (int index = 0; index < std::ssize(shapes); ++index) {
      CAPTURE(device, each.name, index);
      CHECK(close(parameters[index], reference(initial, index, each.rule), kRounding));
    }
  }
}

TEST_CASE("a large model is updated and measured whole") {
  // More segments than a launch's argument or a block holds, and enough for several threads.
  const Device device = EACH_DEVICE();
  const Parameters parameters = make_parameters(device, {{600'001}});
  const Tensor before = joined(parameters);
  optim::SGD optimizer(parameters, {.lr = 1});
  optimizer.set_max_grad_norm(1e6);
  parameters[0].backward(before);
  optimizer.step();

  double squares = 0;
  for (const double value : before.to_vector()) squares += value * value;
  CHECK(optimizer.grad_norm().item() == Approx(std::sqrt(squares)).epsilon(1e-7));
  CHECK(equal(parameters[0], std::vector<double>(600'001)));
}

TEST_CASE("each group has its own options") {
  const Device device = EACH_DEVICE();
  const Parameters parameters = make_parameters(device);
  const Parameters initial = make_parameters(Device::cpu);
  const std::vector<optim::AdamOptions> options = {kAdam, {.lr = 0.03}};
  optim::Adam optimizer({{{parameters[0]}, options[0]}, {{parameters[1]}, options[1]}});
  train(optimizer, parameters);
  for (const int index : {0, 1}) {
    const Update rule = [&](Element& x, double gradient) { update(x, gradient, options[index]); };
    CHECK(close(parameters[index], reference(initial, index, rule), kRounding));
  }
  CHECK(optimizer.describe() ==
        "Adam(lr=0.1, beta1=0.4, beta2=0.9, eps=0.01, weight_decay=0.1; lr=0.03, beta1=0.9, beta2=0.999, "
        "eps=1e-08)");
}

TEST_CASE("frozen parameters and those without a gradient don't even decay") {
  const Parameters parameters = make_parameters(EACH_DEVICE());
  optim::SGD optimizer(parameters, kMomentum);
  train(optimizer, parameters, 0, 1);
  const Parameters before = {parameters[0].detach().clone(), parameters[1].detach().clone()};

  parameters[0].requires_grad_(false);
  train(optimizer, parameters, 3, 4);
  CHECK(equal(parameters[0], before[0]));
  CHECK_FALSE(equal(parameters[1], before[1]));

  const Tensor all = joined(parameters);
  optimizer.zero_grad();
  optimizer.step();
  CHECK(equal(joined(parameters), all));
}

TEST_CASE("a graph that saved a weight notices its update") {
  const Parameters parameters = make_parameters(EACH_DEVICE());
  optim::SGD optimizer(parameters);
  const Tensor early = (parameters[0] * parameters[0]).sum();
  train(optimizer, parameters, 0, 1);
  CHECK_THROWS_WITH(early.backward(), ContainsSubstring("changed"));
}

TEST_CASE("clipping gives PyTorch's norms and weights") {
  const Parameters parameters = make_parameters(EACH_DEVICE());
  optim::SGD optimizer(parameters, kMomentum);
  optimizer.set_max_grad_norm(3);
  for (int step = 0; step < kSteps; ++step) {
    train(optimizer, parameters, step, step + 1);
    CHECK(optimizer.grad_norm().item() == Approx(kPyTorch["clipped_norms"][step]).epsilon(1e-6));
  }
  CHECK(close(joined(parameters), kPyTorch["clipped"], kRounding));
}

TEST_CASE("a step is one launch, or two for Adam or with clipping") {
  struct Launches : RangeListener {
    int count = 0;
    void begin(const char* /*name*/, Device /*device*/) override { ++count; }
    void end() noexcept override {}
  };
  const Device device = EACH_DEVICE();
  for (const Case& each : cases()) {
    CAPTURE(each.name);
    const Parameters parameters = make_parameters(device);
    optim::Optimizer optimizer = each.make(parameters);
    const auto launches = [&] {
      Launches listener;
      set_range_listener(&listener);
      optimizer.set_lr(optimizer.lr());
      optimizer.step();
      set_range_listener(nullptr);
      return listener.count;
    };
    train(optimizer, parameters, 0, 1);
    CHECK(launches() == (each.name.starts_with("adam") ? 2 : 1));
    optimizer.set_max_grad_norm(1);
    CHECK(launches() == 2);
  }
}

TEST_CASE("a resumed optimizer gives the same bits") {
  const Device device = EACH_DEVICE();
  for (const Case& each : cases()) {
    CAPTURE(device, each.name);
    const Parameters parameters = make_parameters(device);
    optim::Optimizer optimizer = each.make(parameters);
    optimizer.set_lr(0.1 / 3);
    optimizer.set_momentum(1.0 / 3);
    train(optimizer, parameters, 0, 3);

    // In another layout, which a saved state doesn't depend on.
    Parameters copies;
    for (const Tensor& parameter : parameters) {
      copies.push_back(parameter.detach().contiguous().clone().requires_grad_());
    }
    optim::Optimizer resumed = each.make(copies);
    resumed.load_state_dict(saved(optimizer.state_dict()));
    CHECK(resumed.describe() == optimizer.describe());

    train(optimizer, parameters, 3);
    train(resumed, copies, 3);
    CHECK(equal(joined(copies), joined(parameters)));
  }
}

TEST_CASE("another optimizer's state is refused, and changes nothing") {
  const Parameters parameters = make_parameters(Device::cpu);
  optim::Adam optimizer(parameters);
  train(optimizer, parameters);
  const NamedTensors before = saved(optimizer.state_dict());
  const auto load_from = [&](const optim::Optimizer& other) {
    optimizer.load_state_dict(other.state_dict());
  };

  CHECK_THROWS_WITH(load_from(optim::SGD(make_parameters(Device::cpu))),
                    "Adam: the saved state has no state.0.exp_avg");
  CHECK_THROWS_WITH(load_from(optim::Adam(make_parameters(Device::cpu, {{2, 3, 2, 2}, {6}}))),
                    "Adam: the saved state.1.exp_avg is float32 [6], but float32 [5] is needed");
  CHECK_THROWS_WITH(load_from(optim::Adam(make_parameters(Device::cpu, {{2, 3, 2, 2}, {5}, {1}}))),
                    "Adam: the saved state has an unexpected state.2.exp_avg");
  NamedTensors damaged = optim::Adam(make_parameters(Device::cpu), {.lr = 0.5}).state_dict();
  std::ranges::find(damaged, "param_groups.0.beta1", &NamedTensor::name)->tensor.fill_(-1);
  CHECK_THROWS_WITH(optimizer.load_state_dict(damaged), ContainsSubstring("beta1 must be finite"));
  CHECK(same_state(optimizer.state_dict(), before));
}

TEST_CASE("optimizers name a bad argument") {
  const Parameters parameters = make_parameters(Device::cpu);
  CHECK_THROWS_WITH(optim::SGD(Parameters{}), ContainsSubstring("no parameters"));
  CHECK_THROWS_WITH(optim::SGD(Parameters{parameters[1], parameters[1]}), ContainsSubstring("listed twice"));
  CHECK_THROWS_WITH(optim::SGD(parameters, {.lr = -1}), "SGD: lr must be finite and at least 0, but is -1");
  CHECK_THROWS_WITH(optim::SGD(parameters, {.nesterov = true}), ContainsSubstring("needs a momentum"));
  CHECK_THROWS_WITH(optim::AdamW(parameters, {.beta2 = 1}), ContainsSubstring("below 1"));
  CHECK_THROWS_WITH(optim::Adadelta(parameters, {.rho = 1.5}), ContainsSubstring("rho must be at most 1"));

  optim::Adam optimizer(parameters);
  CHECK_THROWS_WITH(optimizer.set_lr(NAN), ContainsSubstring("lr must be finite"));
  CHECK_THROWS_WITH(optimizer.set_lr(1, 1), "Adam: there is no group 1 among 1");
  CHECK_THROWS_WITH(optimizer.set_max_grad_norm(-1), ContainsSubstring("at least 0"));
  CHECK(optimizer.lr() == 1e-3);
}

#ifdef __x86_64__
TEST_CASE("a decaying average reaches zero instead of sticking among subnormal numbers") {
  const Parameters parameters = make_parameters(Device::cpu, {{3}});
  optim::SGD optimizer(parameters, {.momentum = 0.9});
  for (int step = 0; step < 200; ++step) {
    optimizer.zero_grad();
    parameters[0].backward(Tensor::full({3}, step == 0 ? 1e-36 : 0));
    optimizer.step();
  }
  CHECK(equal(optimizer.state_dict().front().tensor, std::vector<double>(3)));
  CHECK((Tensor::full({}, 1e-36) * 1e-4).item() > 0);  // Other arithmetic keeps them.
}
#endif

}  // namespace
}  // namespace wick::test
