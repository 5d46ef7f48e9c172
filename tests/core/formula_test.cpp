#include <cmath>

#include <wick/core/autograd.h>
#include <wick/core/formula.h>
#include <wick/tests/support/dice.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/seeded.h>
#include <wick/tests/support/strict.h>

namespace wick::formula_test {
namespace {

// The reference's counterparts of the functions that only Elements have.
double where(double condition, double a, double b) { return condition != 0 ? a : b; }
double maximum(double a, double b) { return std::max(a, b); }
double minimum(double a, double b) { return std::min(a, b); }
double sigmoid(double a) { return 1 / (1 + std::exp(-a)); }
double sign(double a) { return a > 0 ? 1 : (a < 0 ? -1 : 0); }

/// A random expression of three operands, in Elements or in doubles. Its steps keep their values moderate.
template <class T>
T random_expression(uint32_t seed, const T& x, const T& y, const T& z) {
  using std::abs, std::erf, std::exp, std::log, std::pow, std::sqrt, std::tanh;
  test::Dice dice(seed);
  std::vector<T> values{x, y, z};
  for (int steps = dice.between(1, 7); steps > 0; --steps) {
    const T a = values.back();
    const T b = values[dice.between(0, static_cast<int>(values.size()) - 1)];
    const T c = values[dice.between(0, 2)];
    // The conditions look at operands alone, whose values are never near enough for rounding to decide.
    values.push_back(dice.among<T>({a + b, a - b, a * b, a / (1 + b * b), pow(1 + a * a, tanh(b)),
                                    a * maximum(x, y), a + minimum(y, z), where(T(x < z), a, b),
                                    a * T(c >= 0.3) + T(x != z), a + abs(c) * sign(x), exp(-a * a),
                                    log(2 + a * a), sqrt(1 + a * a), tanh(a), sigmoid(a), erf(a), -a}));
  }
  return values.back();
}

/// An operand that broadcasts to the shape, with any strides and alignment. Its values are odd multiples of
/// 1/64 plus an offset of its own, which every dtype holds exactly.
Tensor random_operand(test::Dice& dice, Shape shape, int number, const TensorOptions& options) {
  for (int64_t& size : shape) size = number > 0 && dice.one_in(4) ? 1 : size;
  std::vector<double> values(test::element_count(shape));
  for (double& value : values) value = (4 * dice.between(-16, 15) + 1 + number) / 64.0;
  const bool turned = dice.one_in(4);
  const int64_t skipped = dice.among({0, 0, 1, 8});
  Shape whole = shape;
  if (turned) std::swap(whole.front(), whole.back());
  whole.back() += skipped;
  Tensor operand = Tensor::zeros(whole, options).slice(-1, skipped);
  if (turned) operand = operand.transpose(0, -1);
  return operand.copy_(Tensor::from(values, shape)).requires_grad_(!dice.one_in(4) || number == 0);
}

TEST_CASE("a result that isn't used adds nothing to the gradient, even where its slope is infinite") {
  const Formula both("both", [](const Element& x) { return std::vector{sqrt(x), x * 3}; });
  const Tensor x = Tensor::zeros({1}, {.device = EACH_DEVICE(), .requires_grad = true});
  both.results({x})[1].backward();
  CHECK(x.grad().item() == 3);
}

TEST_CASE("random formulas and their gradients match float64", "[sweep]") {
  const Device device = EACH_DEVICE();
  const test::Strict strict;
  for (int round = 0; round < test::sweep_rounds(60); ++round) {
    CAPTURE(round);
    test::Dice dice(round);
    const Shape shape = dice.among<Shape>({{1}, {7}, {603}, {3, 16}, {2, 3, 24}, {2, 1, 3, 9}});
    const DType dtype = dice.among({DType::float32, DType::float32, DType::float16, DType::bfloat16});
    std::vector<Tensor> operands;
    std::vector<std::vector<double>> values;
    for (int i = 0; i < 3; ++i) {
      operands.push_back(random_operand(dice, shape, i, {dice.one_in(4) ? DType::float32 : dtype, device}));
      values.push_back(operands[i].detach().expand(shape).to_vector());
    }
    const Formula formula("random", [&](const Element& x, const Element& y, const Element& z) {
      return random_expression(round, x, y, z);
    });
    const Tensor result = formula(operands[0], operands[1], operands[2]);
    const Tensor gradient = test::seeded(shape, round, result.options());
    result.backward(gradient);

    const auto reference = [&](size_t at, int moved = 0, double by = 0) {
      double point[] = {values[0][at], values[1][at], values[2][at]};
      point[moved] += by;
      return random_expression(round, point[0], point[1], point[2]);
    };
    std::vector<double> expected(result.numel());
    for (size_t at = 0; at < expected.size(); ++at) expected[at] = reference(at);
    REQUIRE(test::close(result, expected, {test::rounding_error(result.dtype()) + 1e-5, 1e-5}));
    const std::vector<double> weights = gradient.to_vector();
    for (int i = 0; i < 3; ++i) {
      if (!operands[i].requires_grad()) continue;
      std::vector<double> numbers(operands[i].numel());
      for (size_t at = 0; at < numbers.size(); ++at) numbers[at] = static_cast<double>(at);
      const std::vector<double> source = Tensor::from(numbers, operands[i].shape()).expand(shape).to_vector();
      std::vector<double> sums(numbers.size());
      std::vector<double> bounds(numbers.size());
      const double rounding =
          std::max(test::rounding_error(result.dtype()), test::rounding_error(operands[i].dtype()));
      for (size_t at = 0; at < source.size(); ++at) {
        const double slope = weights[at] * (reference(at, i, 1e-6) - reference(at, i, -1e-6)) / 2e-6;
        sums[static_cast<size_t>(source[at])] += slope;
        bounds[static_cast<size_t>(source[at])] += (4 * rounding + 1e-5) * (std::fabs(slope) + 1);
      }
      CAPTURE(i);
      REQUIRE(test::within(operands[i].grad(), sums, bounds));
    }
  }
}

TEST_CASE("a formula has several results, of which backward may reach only some") {
  const Device device = EACH_DEVICE();
  const Formula both("both", [](const Element& a, const Element& b) { return std::vector{a * b, a + b, a}; });
  const Tensor a = Tensor::from({1, 2}, {2}, {.device = device, .requires_grad = true});
  const std::vector<Tensor> results = both.results({a, 3});
  CHECK(test::equal(cat(results), {3, 6, 4, 5, 1, 2}));
  (results[0] + 10 * results[2]).sum().backward();
  CHECK(test::equal(a.grad(), {13, 13}));
  CHECK_ERROR(results[1].sum().backward(), "freed", "both");
}

TEST_CASE("a formula writes in place, and reads every operand first") {
  const Device device = EACH_DEVICE();
  const Tensor a = Tensor::from({1, 2, 3}, {3}, {.device = device});
  const Tensor b = Tensor::from({4, 5, 6}, {3}, {.device = device});
  Formula("swap", [](const Element& x, const Element& y) {
    return std::vector{y, x};
  }).assign_({a, b}, {a, b});
  CHECK(test::equal(cat({a, b}), {4, 5, 6, 1, 2, 3}));
  const Formula sum("sum", [](auto x, auto y) { return x + y; });
  sum.assign_({a.slice(0, 1)}, {a.slice(0, 0, 2), a.slice(0, 1)});
  CHECK(test::equal(a, {4, 9, 11}));
  CHECK_ERROR(sum.assign_({a.to(DType::int64)}, {a, 1}), "sum", "doesn't fit");
  CHECK_ERROR(sum.assign_({a.clone().requires_grad_()}, {a, 1}), "is a leaf");
}

TEST_CASE("a formula on integers is exact, unless it can make fractions") {
  const Tensor x = Tensor::from({3, -4}, {2}, {DType::int64, EACH_DEVICE()}) * (int64_t{1} << 40);
  const Tensor odd = Formula("odd", [](const Element& a) { return maximum(a, 0) * 2 + 1; })(x);
  CHECK(odd.dtype() == DType::int64);
  CHECK(test::equal(odd, {0x6p40 + 1, 1}));
  CHECK(Formula("half", [](const Element& a) { return a * 0.5; })(x).dtype() == DType::float32);
}

TEST_CASE("int64 wraps around on overflow") {
  const Tensor x = Tensor::from({1, 2}, {2}, {DType::int64, EACH_DEVICE()}) * (int64_t{1} << 62);
  CHECK(test::equal(x, {0x1p62, -0x1p63}));
  CHECK(test::equal(x + x, {-0x1p63, 0}));
  CHECK(test::equal(x.abs(), {0x1p62, -0x1p63}));
}

TEST_CASE("formulas have PyTorch's values and gradients at the edges") {
  const Device device = EACH_DEVICE();
  const auto gradient = [&](const Formula& formula, const std::vector<double>& at) {
    const Tensor x = Tensor::from(at, {std::ssize(at)}, {.device = device, .requires_grad = true});
    return autograd::grad(formula(x).sum(), {x})[0];
  };
  const Formula positive("positive", [](const Element& x) { return maximum(x, 0); });
  CHECK(test::equal(gradient(positive, {-1, 0, 1}), {0, 0.5, 1}));
  CHECK(test::equal(positive(Tensor::full({}, NAN, {.device = device})), std::vector<double>{NAN}));
  CHECK(test::equal(gradient({"power", [](const Element& x) { return pow(x, 0) + pow(0, x); }}, {0, 2}),
                    {0, 0}));
  CHECK(
      test::equal(gradient({"gate", [](const Element& x) { return where(sqrt(x), 1, x); }}, {0, 4}), {1, 0}));
  const Tensor x = Tensor::from({-100, -1e-20, 1e-3, 0.37, 0.38, INFINITY}, {6}, {.device = device});
  std::vector<double> expected = x.to_vector();
  for (double& value : expected) value = std::tanh(value);
  CHECK(test::close(Formula("tanh", [](const Element& a) { return tanh(a); })(x), expected,
                    {.relative = 5e-7}));
}

TEST_CASE("a formula takes many operands, and names a limit that it passes") {
  const Tensor x = Tensor::ones({20}, {.device = EACH_DEVICE()});
  const Formula ten("ten", [](auto a, auto b, auto c, auto d, auto e, auto f, auto g, auto h, auto i,
                              auto j) { return a + b * c + d + e * f + g + h + i * j; });
  CHECK(test::equal(ten(x, x * 2, x * 3, x, x, 4, x[0], x, x * 5, x * 2), x * 24));
  CHECK_ERROR(ten(x, x), "ten", "10 operands", "got 2");
  const auto long_chain = [](Element a) {
    for (int step = 0; step < 200; ++step) a = tanh(a);
    return a;
  };
  CHECK_ERROR(Formula("long", long_chain), "long", "160 operations");
}

}  // namespace
}  // namespace wick::formula_test
