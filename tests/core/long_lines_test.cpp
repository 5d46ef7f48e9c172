// Seeded sweeps of the operations whose methods change with a line's length.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include <wick/tests/support/catch.h>
#include <wick/tests/support/compare.h>
#include <wick/wick.h>

namespace wick::test {
namespace {

TEST_CASE("sort, topk and argmax agree with a stable sort on lines of any length") {
  const Device device = EACH_DEVICE();
  std::mt19937 dice(GENERATE(range(0, 40)));
  const int64_t length = 1 + dice() % (dice() % 2 == 0 ? 100 : 1500);
  const int64_t lines = 1 + dice() % 3;
  const DType dtype = std::array{DType::float32, DType::bfloat16, DType::int64, DType::uint8}[dice() % 4];
  const double scale = dtype == DType::uint8 ? 1 : std::array{1.0, 1e3, 1e12}[dice() % 3];
  const bool descending = dice() % 2 == 0;
  const double unusual[] = {NAN, -NAN, INFINITY, -INFINITY, -0.0, 0.0};
  std::vector<double> drawn(lines * length);
  for (double& value : drawn) {
    value = (static_cast<double>(dice() % 200) - (dtype == DType::uint8 ? 0 : 100)) * scale;
    if (is_floating(dtype) && dice() % 400 == 0) value = unusual[dice() % 6];
  }
  Tensor x = Tensor::from(drawn, {lines, length}, {dtype, device});
  if (dice() % 2 == 0) x = x.transpose(0, 1).contiguous().transpose(0, 1);
  const int64_t kept = 1 + dice() % (dice() % 2 == 0 ? length : std::min<int64_t>(length, 20));
  CAPTURE(length, lines, to_string(dtype), descending, kept);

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
