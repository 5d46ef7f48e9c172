// Seeded sweeps of the operations whose methods change with a line's length.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include <wick/tests/support/catch.h>
#include <wick/tests/support/compare.h>
#include <wick/tests/support/dice.h>
#include <wick/wick.h>

namespace wick::test {
namespace {

TEST_CASE("sort, topk and argmax agree with a stable sort on lines of any length") {
  const Device device = EACH_DEVICE();
  std::mt19937 dice(GENERATE(range(0, sweep_rounds(60))));
  const int64_t length = 1 + dice() % std::array{100, 1'500, 1'500, 9'000}[dice() % 4];
  const int64_t lines = 1 + dice() % 3;
  const DType dtype =
      std::array{DType::float32, DType::float16, DType::bfloat16, DType::int64, DType::uint8}[dice() % 5];
  const unsigned distinct = std::array{1, 3, 200, 200, 50'000}[dice() % 5];
  const double scale = dtype == DType::uint8 ? 1 : std::array{1.0, 1e3, 1e12}[dice() % 3];
  const bool descending = dice() % 2 == 0;
  const double unusual[] = {NAN, -NAN, INFINITY, -INFINITY, -0.0, 0.0};
  std::vector<double> drawn(lines * length);
  for (double& value : drawn) {
    const auto number = static_cast<double>(dice() % distinct);
    value = dtype == DType::uint8 ? std::fmod(number, 256) : (number - std::floor(distinct / 2.0)) * scale;
    if (is_floating(dtype) && dice() % 400 == 0) value = unusual[dice() % 6];
  }
  Tensor x = Tensor::from(drawn, {lines, length}, {dtype, device});
  if (dice() % 2 == 0) x = x.transpose(0, 1).contiguous().transpose(0, 1);
  const int64_t kept = 1 + dice() % (dice() % 2 == 0 ? length : std::min<int64_t>(length, 20));
  CAPTURE(length, lines, to_string(dtype), distinct, descending, kept);

  const auto less = [](double a, double b) { return a < b || (!std::isnan(a) && std::isnan(b)); };
  for (int64_t line = 0; line < lines; ++line) {
    const std::vector<double> values = x[line].to_vector();
    std::vector<double> order(length);
    std::iota(order.begin(), order.end(), 0);
    const auto value_at = [&](double place) { return values[static_cast<size_t>(place)]; };
    std::ranges::stable_sort(
        order, [&](double a, double b) { return descending ? less(b, a) : less(a, b); }, value_at);
    CHECK(equal(x.sort(1, descending).indices[line], order));
    if (descending) CHECK(x.argmax(1)[line].item() == order[0]);
    order.resize(kept);
    CHECK(equal(x.topk(kept, 1, descending).indices[line], order));
  }
}

TEST_CASE("rows are summed by their indices, however often one of those comes") {
  const Device device = EACH_DEVICE();
  Dice dice(GENERATE(range(0, sweep_rounds(40))));
  const int terms = dice.among({dice.between(60, 70), dice.between(1, 2'200), dice.between(2'000, 5'000)});
  const int outputs = dice.among({1, 2, 9, 300});
  const int width = dice.among({1, 3, 8, 16, 20});
  const int offset = dice.among({0, 0, 0, 1, 8});
  const DType dtype = dice.among({DType::float32, DType::float16, DType::bfloat16});
  const int rarity = dice.among({1, 2, 20, 1'000});  // Of any index but the commonest.
  const int commonest = dice.between(0, outputs - 1);
  const bool adds = dice.one_in(2);
  CAPTURE(terms, outputs, width, offset, to_string(dtype), rarity, adds);

  // Sums of small whole numbers are exact in any order, so no term can go missing unseen.
  std::vector<double> indices(terms);
  std::vector<double> values(terms * width);
  std::vector<double> sums(outputs * width, adds ? 1 : 0);
  for (int term = 0; term < terms; ++term) {
    const int row = dice.one_in(rarity) ? dice.between(0, outputs - 1) : commonest;
    indices[term] = row;
    for (int i = 0; i < width; ++i) sums[row * width + i] += values[term * width + i] = dice.between(-3, 3);
  }
  const TensorOptions options{dtype, device};
  const Tensor index = Tensor::from(indices, {terms}, {DType::int64, device});
  Tensor source = Tensor::empty({terms, offset + width}, options).slice(1, offset, offset + width);
  source.copy_(Tensor::from(values, {terms, width}, options));
  if (dice.one_in(5)) source = source.transpose(0, 1).contiguous().transpose(0, 1);
  const Tensor table = Tensor::ones({outputs, width}, options).requires_grad_(!adds);
  const Tensor found = adds ? table.scatter_add(0, index.unsqueeze(1).expand({-1, width}), source)
                            : autograd::grad(nn::embedding(index, table), {table}, {source})[0];
  CHECK(equal(found, Tensor::from(sums, {outputs, width}, options)));
}

TEST_CASE("an index out of range is reported among many") {
  const Device device = EACH_DEVICE();
  std::vector<double> indices(200, 1);
  indices[77] = GENERATE(-1, 5);
  const auto scatter = [&] {
    Tensor::zeros({5}, {.device = device})
        .scatter_add(0, Tensor::from(indices, {200}, {DType::int64, device}),
                     Tensor::ones({200}, {.device = device}));
    synchronize(device);
  };
  CHECK_THROWS_WITH(scatter(), ContainsSubstring("index"));
}

TEST_CASE("running products and their gradients are right on lines of any length") {
  const Device device = EACH_DEVICE();
  std::mt19937 dice(GENERATE(range(0, 12)));
  const int64_t length = 1 + dice() % 1200;
  const int64_t lines = std::array{1, 5, 37}[dice() % 3];
  std::vector<double> factors(lines * length);
  for (double& factor : factors)
    factor = dice() % 900 == 0 ? 0 : 0.98F + static_cast<float>(dice() % 41) / 1000;
  std::vector<double> products(factors.size());
  std::vector<double> slopes(factors.size());
  for (int64_t first = 0; first < std::ssize(factors); first += length) {
    std::partial_sum(&factors[first], &factors[first] + length, &products[first], std::multiplies());
    double later = 0;  // The slope of the sum of all products by this one.
    for (int64_t at = first + length - 1; at >= first; later *= factors[at--])
      slopes[at] = (later += 1) * (at == first ? 1 : products[at - 1]);
  }
  const Tensor x = Tensor::from(factors, {lines, length}, {.device = device, .requires_grad = true});
  const Tensor y = dice() % 2 == 0 ? x.cumprod(1) : x.transpose(0, 1).cumprod(0).transpose(0, 1);
  y.sum().backward();
  CAPTURE(length, lines);
  CHECK(close(y, products, {.relative = 1e-5}));
  CHECK(close(x.grad(), slopes, {.relative = 1e-5}));
}

TEST_CASE("flip reverses a tensor in any order of its memory") {
  const Tensor x = Tensor::arange(2 * 64 * 96, {.device = EACH_DEVICE()}).view({2, 64, 96}).transpose(1, 2);
  for (int dim = 0; dim < 3; ++dim) {
    const Tensor backwards =
        Tensor::arange(static_cast<double>(x.size(dim) - 1), -1, -1, {DType::int64, x.device()});
    CHECK(equal(x.flip(dim), x.index_select(dim, backwards)));
  }
}

}  // namespace
}  // namespace wick::test
