#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <string_view>
#include <utility>

#include <wick/core/autocast.h>
#include <wick/core/autograd.h>
#include <wick/core/graph/graph.h>
#include <wick/core/random.h>
#include <wick/kernels/runtime/check.h>
#include <wick/tests/support/devices.h>
#include <wick/tests/support/operations.h>
#include <wick/tests/support/saved_graphs.h>
#include <wick/tests/support/seeded.h>

namespace wick::test {
namespace {

using Estimates = std::vector<Estimate>;

// Input i has the seed i. operations.py uses the same seeds.
constexpr uint32_t kGradientSeed = 100;
constexpr uint32_t kDigestSeed = 200;
constexpr uint32_t kDirectionSeed = 300;

/// All that Graph::save() may refuse, in the words of its errors.
constexpr std::string_view kUnwritable[] = {"batch_norm in training mode", "dropout in training mode",
                                            "max_pool2d with dropout", "attention with dropout"};

/// What the reference makes of a case.
struct Expected {
  Draw draw;
  std::vector<std::vector<double>> inputs;
  Shape shape;
  Estimates output;
  std::vector<double> output_gradient;
  std::vector<Estimates> final_inputs, gradients;
};

Estimates estimates(const Array& array) {
  Estimates result;
  result.reserve(array.values.size());
  for (const Real& real : array.values) result.push_back(real.estimate());
  return result;
}

/// The direction in which an input moves, to show second derivatives.
std::vector<double> direction_of(const Case& test_case, size_t input) {
  const Input& given = test_case.inputs[input];
  const double reach =
      given.role == Role::variable && is_floating(given.dtype.value_or(DType::float32)) ? 1 : 0;
  return seeded_values(element_count(given.shape), kDirectionSeed + input, -reach, reach);
}

/// The inputs are moved by `nudge` times their directions.
Expected evaluate(const Case& test_case, Draw draw, double nudge = 0) {
  Expected expected{.draw = draw};
  Tape tape;
  Arrays variables;
  for (const Input& given : test_case.inputs) {
    const std::vector<double>& values = expected.inputs.emplace_back(given.values(variables.size(), draw));
    Array& array = variables.emplace_back(given.role == Role::absent ? Array() : Array(given.shape));
    const std::vector<double> direction =
        nudge == 0 ? std::vector<double>() : direction_of(test_case, variables.size() - 1);
    for (size_t i = 0; i < array.values.size(); ++i)
      array.values[i] = Real::variable(nudge == 0 ? values[i] : values[i] + nudge * direction[i]);
  }

  Arrays arguments = variables;
  const Array output = test_case.reference(arguments);
  expected.shape = output.shape;
  expected.output = estimates(output);
  const bool narrowed = draw == Draw::fine && test_case.dtype(DType::float32) != DType::float32;
  expected.output_gradient = input(output.shape).values(kGradientSeed, narrowed ? Draw::coarse : draw);
  tape.backward(output.values, expected.output_gradient);
  for (size_t i = 0; i < variables.size(); ++i) {
    expected.final_inputs.push_back(estimates(arguments[i]));
    Estimates& gradient = expected.gradients.emplace_back();
    for (const Real& variable : variables[i].values) gradient.push_back(tape.derivative(variable));
  }
  return expected;
}

/// A case as operations.py evaluates it.
std::string python(const Case& test_case) {
  std::string inputs;
  for (const Input& given : test_case.inputs) inputs += given.python() + ", ";
  return fmt::format("[{}]\t{}", inputs, test_case.pytorch);
}

/// The case's name among PyTorch's results: a hash, so that a changed case can't meet stale results.
std::string key(const Case& test_case) {
  uint32_t hash = 0;
  for (const char letter : python(test_case)) hash = static_cast<uint32_t>(seeded_bits(hash, letter));
  return fmt::format("{:08x}", hash);
}

/// A randomly weighted sum, which stands for all its values in the stored results.
Estimate digest(const Estimates& values) {
  const std::vector<double> weights = seeded_values(std::ssize(values), kDigestSeed);
  Estimate sum;
  for (size_t i = 0; i < values.size(); ++i) {
    double value = values[i].value;
    if (!std::isfinite(value)) value = std::isnan(value) ? 1000 : std::copysign(2000, value);
    sum = {sum.value + weights[i] * value, sum.scale + std::abs(value)};
  }
  return sum;
}

void compare_with_pytorch(const Case& test_case, const Expected& expected, const Results& pytorch) {
  Estimates forward = expected.output;
  Estimates backward;
  for (const int64_t size : expected.shape) forward.push_back({static_cast<double>(size)});
  for (size_t i = 0; i < test_case.inputs.size(); ++i) {
    const Role role = test_case.inputs[i].role;
    if (role == Role::changed) std::ranges::copy(expected.final_inputs[i], std::back_inserter(forward));
    if (role == Role::variable) std::ranges::copy(expected.gradients[i], std::back_inserter(backward));
  }
  const std::vector<double>& stored = pytorch[key(test_case)];
  for (const bool is_backward : {false, true}) {
    const auto [value, scale] = digest(is_backward ? backward : forward);
    const double theirs = stored.at(is_backward ? 1 : 0);
    check(std::abs(value - theirs) <= 1e-9 * (1 + scale), "the reference's {} digest is {}, and PyTorch's {}",
          is_backward ? "backward" : "forward", value, theirs);
  }
}

/// One way to run a case.
struct Variant {
  DType dtype;
  bool autocast = false;
};

/// Runs a case on one device in one variant. Throws at the first difference.
class Trial {
 public:
  Trial(const Case& test_case, const Expected& expected, Device device, Variant variant)
      : case_(test_case), expected_(expected), device_(device), variant_(variant) {}

  /// Checks a backward with create_graph, and the gradients of its gradients against the reference's finite
  /// differences.
  void differentiate_twice(const Expected& above, const Expected& below, double nudge) {
    for (size_t i = 0; i < case_.inputs.size(); ++i) inputs_.push_back(make_input(i));
    if (!differentiable()) return;
    const Tensors tensors = handles();
    const Tensor output = forward(false);
    const TensorOptions options{.device = device_};
    const Tensor gradient = Tensor::from(expected_.output_gradient, output.shape(), options).requires_grad_();
    output.backward({.gradient = gradient, .create_graph = true});
    Tensor along = (gradient * 0).sum();
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (!tensors[i].defined() || !tensors[i].requires_grad()) continue;
      compare_roughly(fmt::format("with create_graph, x[{}]'s gradient", i), tensors[i].grad(),
                      expected_.gradients[i], {}, 1);
      along = along +
              (tensors[i].grad() * Tensor::from(direction_of(case_, i), tensors[i].shape(), options)).sum();
      tensors[i].zero_grad();
    }
    along.backward();
    compare_roughly("the derivative by the output's gradient", gradient.grad(), above.output, below.output,
                    2 * nudge);
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (!tensors[i].defined() || !tensors[i].requires_grad()) continue;
      const Tensor second = tensors[i].grad().defined() ? tensors[i].grad() : Tensor::zeros_like(tensors[i]);
      compare_roughly(fmt::format("x[{}]'s second derivative", i), second, above.gradients[i],
                      below.gradients[i], 2 * nudge);
    }
  }

  /// Checks the output of the case's graph, once that has been saved as ONNX and loaded again.
  void run_as_file() {
    for (size_t i = 0; i < case_.inputs.size(); ++i) inputs_.push_back(make_input(i));
    const Autocast autocast(variant_.autocast ? variant_.dtype : DType::float32);
    const Graph graph = traced();
    const Autocast none(DType::float32);
    Tensor output;
    try {
      output = run_saved(fmt::format("{} in {}", python(case_), to_string(variant_.dtype)), graph,
                         without_absent(handles()))[0];
    } catch (const Error& error) {
      const auto is_cause = [&](std::string_view cause) {
        return std::string_view(error.what()).ends_with(fmt::format(": ONNX can't hold {}", cause));
      };
      if (std::ranges::none_of(kUnwritable, is_cause)) throw;
      return;
    }
    check(output.shape() == expected_.shape && output.dtype() == case_.dtype(variant_.dtype),
          "the output is {}{}", output.dtype(), output.shape());
    compare("the output", output, expected_.output);
  }

  void run() {
    for (size_t i = 0; i < case_.inputs.size(); ++i) inputs_.push_back(make_input(i));
    pass("", /*temporary=*/false, /*backwards=*/1);
    if (differentiable()) {
      // A temporary lets the operation work in place, and the gradients now have to be added.
      pass("on a temporary, accumulating, ", /*temporary=*/true, /*backwards=*/2);
      const NoGrad no_grad;
      pass("without gradients, ", /*temporary=*/false, /*backwards=*/2);
    }
    if (expected_.draw == Draw::fine && case_.traceable && !case_.inputs.empty()) {
      graph_ = traced();
      pass("as a graph, ", /*temporary=*/false, /*backwards=*/3);
    }
    for (const std::optional<Placed>& placed : inputs_) {
      check(!placed || placed->surroundings_kept(), "memory around an input was overwritten");
    }
  }

 private:
  std::optional<Placed> make_input(size_t i) const {
    const Input& given = case_.inputs[i];
    if (given.role == Role::absent) return std::nullopt;
    const DType dtype = given.dtype.value_or(variant_.autocast ? DType::float32 : variant_.dtype);
    Placed placed(expected_.inputs[i], given.shape, given.memory, {.dtype = dtype, .device = device_});
    if (given.role == Role::variable && is_floating(dtype)) placed.tensor().requires_grad_();
    return placed;
  }

  Tensors handles() const {
    Tensors tensors;
    for (const std::optional<Placed>& placed : inputs_)
      tensors.push_back(placed ? placed->tensor() : Tensor());
    return tensors;
  }

  bool differentiable() const {
    return std::ranges::any_of(handles(), [](const Tensor& x) { return x.defined() && x.requires_grad(); });
  }

  static Tensors without_absent(Tensors tensors) {
    std::erase_if(tensors, [](const Tensor& tensor) { return !tensor.defined(); });
    return tensors;
  }

  Graph traced() const {
    const auto run = [&](const Tensors& inputs) {
      Tensors arguments = handles();
      for (size_t next = 0; Tensor & argument : arguments) {
        if (argument.defined()) argument = inputs[next++];
      }
      return Tensors{case_.run(arguments)};
    };
    return trace(run, without_absent(handles()), {.free_batch = false});
  }

  Tensor forward(bool temporary) const {
    Tensors arguments = handles();
    if (temporary) arguments[0] = arguments[0].clone();
    manual_seed(0);
    const Autocast autocast(variant_.autocast ? variant_.dtype : DType::float32);
    return graph_ ? graph_->run(without_absent(arguments))[0] : case_.run(arguments);
  }

  void pass(const std::string& how, bool temporary, int backwards) const {
    const Tensor output = forward(temporary);
    check(output.shape() == expected_.shape, "{}the shape is {}, not {}", how, output.shape(),
          expected_.shape);
    check(output.dtype() == case_.dtype(variant_.dtype), "{}the output is {}", how, output.dtype());
    check(output.device() == device_, "{}the output is on {}", how, output.device());
    check(!case_.channels_last || output.dim() != 4 || output.is_contiguous(Layout::channels_last),
          "{}the output's strides are {}", how, output.strides());
    compare(how + "the output", output, expected_.output);

    if (differentiable() && grad_enabled()) {
      const TensorOptions options{.dtype = output.dtype(), .device = device_};
      const Placed gradient(expected_.output_gradient, output.shape(), case_.inputs[0].memory, options);
      output.backward(gradient.tensor());
      check(static_cast<bool>(equal(gradient.tensor(), expected_.output_gradient)),
            "{}backward changed the caller's gradient", how);
    }
    const Tensors tensors = handles();
    for (size_t i = 0; i < tensors.size(); ++i) {
      const Tensor& tensor = tensors[i];
      if (!tensor.defined()) continue;
      const std::string name = fmt::format("{}x[{}]", how, i);
      if (case_.inputs[i].role == Role::changed) {
        compare(name, tensor, expected_.final_inputs[i]);
        tensor.copy_(Tensor::from(expected_.inputs[i], tensor.shape(), {.dtype = tensor.dtype()}));
      } else {
        check(static_cast<bool>(equal(tensor, expected_.inputs[i])), "{} was changed", name);
      }
      if (!tensor.requires_grad()) continue;
      const Tensor gradient = tensor.grad();
      check(gradient.defined() && gradient.shape() == tensor.shape() && gradient.dtype() == tensor.dtype(),
            "{} has no gradient of its own shape and dtype", name);
      compare(name + "'s gradient", gradient, expected_.gradients[i], backwards);
    }
  }

  void compare(const std::string& what, const Tensor& actual, const Estimates& wanted, int times = 1) const {
    double mean_scale = 0;
    for (const Estimate& each : wanted) mean_scale += each.scale / static_cast<double>(wanted.size());
    // Arithmetic is float32 throughout, but a 16-bit run rounds the terms and the result when it stores them.
    const double computed =
        is_floating(actual.dtype()) ? case_.roundings * rounding_error(DType::float32) : 0;
    const double stored = std::max(rounding_error(variant_.dtype), rounding_error(actual.dtype()));
    const double underflow = case_.narrowings * (variant_.dtype == DType::float16 ? 0x1p-24 : 0x1p-126);

    std::vector<double> values(wanted.size());
    std::vector<double> bounds(wanted.size());
    for (size_t i = 0; i < wanted.size(); ++i) {
      const auto [value, scale] = wanted[i];
      values[i] = actual.dtype() == DType::uint8 ? value - 256 * std::floor(value / 256) : times * value;
      const double bound =
          computed * (scale + mean_scale) + stored * (case_.narrowings * scale + std::abs(value)) + underflow;
      bounds[i] = is_floating(actual.dtype()) ? times * bound : 0;
    }
    const Verdict verdict = within(actual, values, bounds);
    check(static_cast<bool>(verdict), "{}: {}", what, verdict.problem);
  }

  /// Compares with `(first - second) / divisor`. These results take many more roundings than a kernel's.
  void compare_roughly(const std::string& what, const Tensor& actual, const Estimates& first,
                       const Estimates& second, double divisor) const {
    std::vector<double> values(first.size());
    double scale = 0;
    for (size_t i = 0; i < first.size(); ++i) {
      const double other = second.empty() ? 0 : second[i].value;
      if (first[i].value == other && std::isinf(other)) continue;
      values[i] = (first[i].value - other) / divisor;
      scale += (std::abs(values[i]) + first[i].scale) / static_cast<double>(first.size());
    }
    const Verdict verdict = close(
        actual, values,
        {.relative = 1e-3 + rounding_error(case_.dtype(DType::float32)), .absolute = 1e-4 * scale + 1e-6});
    check(static_cast<bool>(verdict), "{}: {}", what, verdict.problem);
  }

  const Case& case_;
  const Expected& expected_;
  Device device_;
  Variant variant_;
  std::vector<std::optional<Placed>> inputs_;
  std::optional<Graph> graph_;
};

void run_trials(const Case& test_case, const Expected& expected, const std::vector<Variant>& variants) {
  for (const Device device : tested_devices()) {
    for (const Variant variant : variants) {
      try {
        Trial(test_case, expected, device, variant).run();
      } catch (const Error& error) {
        fail("on {} in {}{}{}: {}", device, variant.dtype, variant.autocast ? " autocast" : "",
             expected.draw == Draw::fine ? ", fine values" : "", error.what());
      }
    }
  }
}

void check_as_file(const Case& test_case, const Expected& expected, const std::vector<Variant>& variants) {
  // A file is the same on any device and with any instruction set.
  if (!test_case.traceable || test_case.inputs.empty() || tested_devices()[0] != Device::cpu ||
      std::getenv("WICK_MAX_ISA") != nullptr)
    return;
  for (const Variant variant : variants) {
    try {
      Trial(test_case, expected, Device::cpu, variant).run_as_file();
    } catch (const Error& error) {
      fail("as an ONNX file in {}{}: {}", variant.dtype, variant.autocast ? " autocast" : "", error.what());
    }
  }
}

bool runs_on_integers(const Case& test_case) {
  return test_case.integers &&
         std::ranges::all_of(test_case.inputs, &std::vector<double>::empty, &Input::first);
}

/// Leaves a case's files in all dtypes for ONNX Runtime.
void keep_files(const Case& test_case) {
  using enum DType;
  check_as_file(test_case, evaluate(test_case, Draw::fine), {{float32}});
  const Expected coarse = evaluate(test_case, Draw::coarse);
  check_as_file(test_case, coarse, {{float16}});
  if (test_case.autocast) check_as_file(test_case, coarse, {{float16, true}});
  if (!runs_on_integers(test_case)) return;
  check_as_file(test_case, evaluate(test_case, Draw::whole), {{int64}});
  check_as_file(test_case, evaluate(test_case, Draw::positive), {{uint8}});
}

void check_second_derivatives(const Case& test_case, const Expected& expected) {
  // Given values lie at corners, or aren't finite.
  const auto is_plain = [](const Input& given) {
    return given.first.empty() && element_count(given.shape) <= 2000;
  };
  if (!test_case.smooth || !std::ranges::all_of(test_case.inputs, is_plain) || expected.output.size() > 2000)
    return;
  constexpr double nudge = 1e-7;
  const Expected above = evaluate(test_case, Draw::fine, nudge);
  const Expected below = evaluate(test_case, Draw::fine, -nudge);
  for (const Device device : tested_devices())
    Trial(test_case, expected, device, {DType::float32}).differentiate_twice(above, below, nudge);
}

}  // namespace

Verdict verify(const Case& test_case, const Results& pytorch) {
  using enum DType;
  try {
    if (keeps_onnx_cases()) {
      keep_files(test_case);
      return {};
    }
    const Expected coarse = evaluate(test_case, Draw::coarse);
    if (test_case.in_pytorch) compare_with_pytorch(test_case, coarse, pytorch);
    run_trials(test_case, coarse, {{float32}, {float16}, {bfloat16}});
    if (test_case.autocast) run_trials(test_case, coarse, {{float16, true}, {bfloat16, true}});
    const Expected fine = evaluate(test_case, Draw::fine);
    run_trials(test_case, fine, {{float32}});
    check_second_derivatives(test_case, fine);
    check_as_file(test_case, fine, {{float32}});
    if (runs_on_integers(test_case)) {
      const Expected whole = evaluate(test_case, Draw::whole);
      run_trials(test_case, whole, {{int64}});
      check_as_file(test_case, whole, {{int64}});
      run_trials(test_case, evaluate(test_case, Draw::positive), {{uint8}});
    }
    return {};
  } catch (const Error& error) {
    std::string inputs;
    for (const Input& given : test_case.inputs) {
      inputs +=
          given.role == Role::absent ? " None" : " " + python_list(given.shape) + to_string(given.memory);
    }
    return {fmt::format("{} of{}\n{}", test_case.pytorch, inputs, error.what())};
  }
}

void describe(const std::vector<Operation>& operations) {
  for (const Operation& operation : operations) {
    for (const Case& test_case : operation.cases) {
      if (test_case.in_pytorch) fmt::print("case\t{}\t{}\n", key(test_case), python(test_case));
    }
  }
}

std::vector<Input> elementwise_inputs() {
  using enum Memory;
  return {
      input({}),
      input({1}),
      input({0, 3}),
      input({3, 7}),
      input({4, 16}),
      input({4, 16}, unaligned),
      input({5, 3}, strided),
      input({3, 4, 5}, transposed),
      input({2, 3, 5, 7}),
      input({2, 8, 3, 5}, channels_last),
      input({2, 8, 3, 5}, unaligned),
      input({33'001}),
      // Too few for PyTorch's vector code, whose ReLU6 gives NaN another gradient than its scalar code does.
      input({6}).starting_with({kNaN, kInfinity, -kInfinity, 0, -0.0}),
  };
}

}  // namespace wick::test
