#include <fmt/core.h>

#include <wick/tests/core/cases.h>
#include <wick/tests/support/patterns.h>

namespace wick::test {
namespace {

using enum Memory;
using UnaryFormula = std::function<Real(const Real&)>;
using BinaryFormula = Real (*)(const Real&, const Real&);

/// A function of each element, on values from `low` to 2.
std::vector<Case> unary(const std::string& pytorch, const std::function<Tensor(const Tensor&)>& run,
                        const UnaryFormula& formula, DTypeRule dtype = same_dtype, double low = -2) {
  std::vector<Case> cases;
  for (const Input& values : elementwise_inputs()) {
    cases.push_back({
        .pytorch = pytorch,
        .inputs = {values.between(low, 2)},
        .run = [=](Tensors& x) { return run(x[0]); },
        .reference =
            [=](Arrays& x) { return Array(x[0].shape, [&](auto& at) { return formula(x[0][at]); }); },
        .dtype = dtype,
        .integers = true,
    });
  }
  return cases;
}

/// Operators with a number share their kernels with those on two tensors, so a few inputs cover them.
std::vector<Case> with_numbers() {
  std::vector<Case> cases;
  const auto add = [&cases](const char* pytorch, auto formula, DTypeRule dtype) {
    const std::vector<Case> all = unary(pytorch, formula, formula, dtype, 0.25);
    for (const size_t kept : {0, 2, 4, 6}) cases.push_back(all.at(kept));
  };
  add("x[0] + 3", [](const auto& x) { return x + 3; }, same_dtype);
  add("0.1 + x[0]", [](const auto& x) { return 0.1 + x; }, floating_dtype);
  add("x[0] - 0.1", [](const auto& x) { return x - 0.1; }, floating_dtype);
  add("3 - x[0]", [](const auto& x) { return 3 - x; }, same_dtype);
  add("x[0] * 0.3", [](const auto& x) { return x * 0.3; }, floating_dtype);
  add("9 * x[0]", [](const auto& x) { return 9 * x; }, same_dtype);
  add("x[0] / 3", [](const auto& x) { return x / 3; }, floating_dtype);
  add("2 / x[0]", [](const auto& x) { return 2 / x; }, floating_dtype);
  return cases;
}

/// Pairs of which the second broadcasts to the first, so that they also serve operations in place.
std::vector<std::vector<Input>> pairs() {
  return {
      {input({}), input({})},
      {input({3, 7}), input({3, 7})},
      {input({4, 16}), input({4, 16})},
      {input({4, 16}, unaligned), input({4, 16})},
      {input({4, 16}), input({4, 16}, unaligned)},
      {input({5, 3}, strided), input({5, 3}, transposed)},
      {input({2, 8, 3, 5}, channels_last), input({2, 8, 3, 5}, channels_last)},
      {input({2, 8, 3, 5}, channels_last), input({2, 8, 3, 5})},
      {input({2, 8, 3, 5}, channels_last), input({8, 1, 1})},
      {input({3, 7}), input({})},
      {input({0, 3}), input({3})},
      {input({257, 131}), input({131})},
      {input({5}).starting_with({kNaN, kInfinity, kInfinity, 1, 0}),
       input({5}).starting_with({1, kInfinity, -kInfinity, 0, 0})},
  };
}

Array combine(Arrays& x, BinaryFormula formula) {
  return {broadcast(x[0].shape, x[1].shape), [&](auto& at) { return formula(x[0][at], x[1][at]); }};
}

/// A function of two broadcast tensors, of which the second has values from `low` to 2.
std::vector<Case> binary(const std::string& pytorch,
                         const std::function<Tensor(const Tensor&, const Tensor&)>& run,
                         BinaryFormula formula, DTypeRule dtype = same_dtype, double low = -2) {
  std::vector<std::vector<Input>> table = pairs();
  table.push_back({input({}), input({3, 7})});
  table.push_back({input({3, 1, 5}), input({4, 1})});
  table.push_back({input({2, 1, 3, 1, 2, 1}), input({3, 1, 2, 1, 3})});
  std::vector<Case> cases;
  cases.reserve(table.size());
  for (const std::vector<Input>& pair : table) {
    cases.push_back({
        .pytorch = pytorch,
        .inputs = {pair[0], pair[1].between(low, 2)},
        .run = [=](Tensors& x) { return run(x[0], x[1]); },
        .reference = [=](Arrays& x) { return combine(x, formula); },
        .dtype = dtype,
        .integers = true,
        .narrowings = 3,  // A divisor's gradient takes three steps before it is summed.
    });
  }
  return cases;
}

/// An operation that writes to its first input.
std::vector<Case> in_place(const std::string& pytorch, const std::function<Tensor(Tensors&)>& run,
                           BinaryFormula formula) {
  std::vector<Case> cases;
  for (const std::vector<Input>& pair : pairs()) {
    cases.push_back({
        .pytorch = pytorch,
        .inputs = {pair[0].changed(), pair[1].constant()},
        .run = run,
        .reference = [=](Arrays& x) { return x[0] = combine(x, formula); },
        .integers = true,
    });
  }
  return cases;
}

std::vector<Case> eq() {
  std::vector<Case> cases = binary(
      "x[0].eq(x[1])", [](const Tensor& left, const Tensor& right) { return left.eq(right); },
      [](const Real& left, const Real& right) { return Real(left.value() == right.value() ? 1 : 0); },
      always<DType::boolean>);
  // A narrow range makes equal elements common.
  for (Case& each : cases) {
    for (Input& values : each.inputs) values = values.between(0, 0.125).constant();
  }
  return cases;
}

Array matmul_reference(Arrays& x) {
  const bool row = x[0].shape.size() == 1;
  const bool column = x[1].shape.size() == 1;
  Array left = row ? x[0].reshaped({1, x[0].shape[0]}) : x[0];
  Array right = column ? x[1].reshaped({x[1].shape[0], 1}) : x[1];
  const Shape shape = broadcast(with(left.shape, left.axis(-1), 1), with(right.shape, right.axis(-2), 1));
  Array product(shape, [&](const Shape& at) {
    Real sum;
    Shape in_left = at;
    Shape in_right = at;
    for (int64_t k = 0; k < left.shape.back(); ++k) {
      in_left.end()[-1] = in_right.end()[-2] = k;
      sum += left[in_left] * right[in_right];
    }
    return sum;
  });
  if (row) product.shape.erase(product.shape.end() - 2);
  if (column) product.shape.pop_back();
  return product;
}

std::vector<Case> matmuls() {
  const std::vector<std::vector<Input>> table{
      {input({1, 1}), input({1, 1})},
      {input({3, 5}), input({5, 7})},
      {input({16, 24}), input({24, 8})},
      {input({16, 24}, unaligned), input({24, 8}, unaligned)},
      {input({3, 5}, transposed), input({5, 7})},
      {input({3, 5}), input({5, 7}, transposed)},
      {input({3, 5}, strided), input({5, 7}, strided)},
      {input({5, 1}), input({1, 7})},
      {input({5}), input({5})},
      {input({5}), input({2, 5, 3})},
      {input({2, 3, 5}), input({5}, strided)},
      {input({2, 3, 5}), input({5, 4})},
      {input({3, 5}), input({2, 5, 4})},
      {input({2, 3, 5}, transposed), input({2, 5, 4})},
      {input({2, 1, 3, 5}), input({3, 5, 4})},
      {input({0, 5}), input({5, 4})},
      {input({3, 0}), input({0, 4})},
      {input({0, 3, 5}), input({5, 4})},
      {input({33, 130}), input({130, 17})},
      {input({2, 3}).starting_with({kNaN, 1, 1, kInfinity}), input({3, 2})},
  };
  std::vector<Case> cases;
  cases.reserve(table.size());
  for (const std::vector<Input>& inputs : table) {
    cases.push_back({
        .pytorch = "x[0] @ x[1]",
        .inputs = inputs,
        .run = [](Tensors& x) { return matmul(x[0], x[1]); },
        .reference = matmul_reference,
        .autocast = true,
        .roundings = 32,
        .narrowings = 2,  // A broadcast operand's gradient is a sum of stored products.
    });
  }
  return cases;
}

}  // namespace

std::vector<Operation> arithmetic_operations() {
  return {
      {"add", binary("x[0] + x[1]", std::plus<>(), operator+)},
      {"subtract", binary("x[0] - x[1]", std::minus<>(), operator-)},
      {"multiply", binary("x[0] * x[1]", std::multiplies<>(), operator*)},
      {"divide", binary("x[0] / x[1]", std::divides<>(), operator/, floating_dtype, 0.25)},
      {"numbers", with_numbers()},
      {"eq", eq()},
      {"negate", unary(
                     "-x[0]", [](auto& x) { return -x; }, [](auto& x) { return 0 - x; })},
      {"abs", unary(
                  "x[0].abs()", [](auto& x) { return x.abs(); }, magnitude)},
      {"exp", unary(
                  "x[0].exp()", [](auto& x) { return x.exp(); }, exp, floating_dtype)},
      {"log", unary(
                  "x[0].log()", [](auto& x) { return x.log(); }, log, floating_dtype, 0.125)},
      {"sqrt", unary(
                   "x[0].sqrt()", [](auto& x) { return x.sqrt(); }, sqrt, floating_dtype, 0.125)},
      {"matmul", matmuls()},
      {"add_", in_place(
                   "x[0].add_(x[1])", [](Tensors& x) { return x[0].add_(x[1]); }, operator+)},
      {"sub_", in_place(
                   "x[0].sub_(x[1])", [](Tensors& x) { return x[0].sub_(x[1]); }, operator-)},
      {"mul_", in_place(
                   "x[0].mul_(x[1])", [](Tensors& x) { return x[0].mul_(x[1]); }, operator*)},
      {"mul_ by a number", in_place(
                               "x[0].mul_(3)", [](Tensors& x) { return x[0].mul_(3); },
                               [](auto& old, auto&) { return old * 3; })},
      {"copy_", in_place(
                    "x[0].copy_(x[1])", [](Tensors& x) { return x[0].copy_(x[1]); },
                    [](auto&, auto& source) { return source; })},
      {"fill_",
       in_place(
           "x[0].fill_(7)", [](Tensors& x) { return x[0].fill_(7); }, [](auto&, auto&) { return Real(7); })},
  };
}

}  // namespace wick::test
