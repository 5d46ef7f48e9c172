// The element-wise kernel joins short rows and keeps what is repeated, so its method changes with the sizes.
#include <wick/tests/support/catch.h>
#include <wick/tests/support/compare.h>
#include <wick/tests/support/dice.h>
#include <wick/wick.h>

namespace wick {
namespace {

TEST_CASE("a formula on broadcast and sliced operands of any row length equals a plain loop", "[sweep]") {
  const Device device = EACH_DEVICE();
  const Formula both("both",
                     [](const Element& a, const Element& b, const Element& c) { return a * b - c * a; });
  for (int round = 0; round < test::sweep_rounds(60); ++round) {
    CAPTURE(round);
    test::Dice dice(round);
    const int width = dice.among({1, 2, 7, 32, 96, 255, 256, 300, 513, 1100});
    const Shape shape{dice.between(1, 4), dice.between(1, 12000 / width), width};
    const DType dtype = dice.among({DType::float32, DType::float32, DType::int64});
    // Small whole numbers are exact in every dtype.
    const auto operand = [&](int number) {
      Shape own = shape;
      for (int64_t& size : own) size = number > 0 && dice.one_in(2) ? 1 : size;
      const int64_t length = own[2];
      own[2] += dice.among({0, 0, 3});
      const Tensor values = (test::seeded(own, 3 * round + number, {.device = device}) * 9).round();
      return values.to(number > 0 && dice.one_in(4) ? DType::int64 : dtype).slice(2, 0, length);
    };
    const Tensor terms[] = {operand(0), operand(1), operand(2)};
    const auto spread = [&](int number) { return terms[number].expand(shape).to_vector(); };
    const std::vector<double> a = spread(0);
    const std::vector<double> b = spread(1);
    std::vector<double> expected = spread(2);
    for (size_t i = 0; i < a.size(); ++i) expected[i] = a[i] * b[i] - expected[i] * a[i];
    REQUIRE((both(terms[0], terms[1], terms[2]).to_vector() == expected));
  }
}

}  // namespace
}  // namespace wick
