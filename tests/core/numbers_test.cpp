#include <array>
#include <cmath>
#include <sstream>

#include <wick/core/captured_step.h>
#include <wick/core/counter.h>
#include <wick/kernels/runtime/philox.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/input.h>

using namespace wick;
using test::kInfinity;
using test::kNaN;

namespace {

/// A 16-bit floating format, by IEEE 754's definition.
struct Format {
  DType dtype;
  int fraction_bits;

  int infinity() const { return 0x7fff >> fraction_bits << fraction_bits; }

  /// The value of a positive pattern, as if the highest exponent were one like any other.
  double magnitude(int bits) const {
    const int bias = (1 << (14 - fraction_bits)) - 1;
    const int exponent = bits >> fraction_bits;
    const double fraction = std::ldexp(bits - (exponent << fraction_bits), -fraction_bits);
    return exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
  }

  double value(int bits) const {
    if (bits >= 0x8000) return -value(bits - 0x8000);
    if (bits >= infinity()) return bits == infinity() ? kInfinity : kNaN;
    return magnitude(bits);
  }
};

constexpr Format kFloat16{DType::float16, 10};
constexpr Format kBFloat16{DType::bfloat16, 7};

}  // namespace

TEST_CASE("every 16-bit pattern widens to its value") {
  const Device device = EACH_DEVICE();
  const Format format = GENERATE(kFloat16, kBFloat16);
  std::vector<uint16_t> patterns;
  std::vector<double> values;
  for (int bits = 0; bits <= 0xffff; ++bits) {
    patterns.push_back(bits);
    values.push_back(format.value(bits));
  }
  const Tensor narrow = Tensor::wrap(patterns.data(), {0x10000}, {.dtype = format.dtype}).to(device);
  const Tensor wide = narrow.to(DType::float32);
  CHECK(test::equal(wide, values));
  CHECK(std::signbit(wide[0x8000].to(format.dtype).item()));
}

TEST_CASE("float32 narrows to the nearest 16-bit value, and to the even one from each midpoint") {
  const Device device = EACH_DEVICE();
  const Format format = GENERATE(kFloat16, kBFloat16);
  std::vector<double> given{kNaN, kInfinity, 0x1.fffffep127, 0x1p-149};
  std::vector<double> expected{kNaN, kInfinity, kInfinity, 0};
  for (int below = 0; below < format.infinity(); ++below) {
    const auto middle = static_cast<float>((format.magnitude(below) + format.magnitude(below + 1)) / 2);
    given.insert(given.end(), {format.value(below), std::nextafter(middle, 0.F), middle,
                               std::nextafter(middle, HUGE_VALF)});
    for (const int bits : {below, below, below + below % 2, below + 1})
      expected.push_back(format.value(bits));
  }
  for (int sign = 0; sign < 2; ++sign) {
    CHECK(
        test::equal(Tensor::from(given, {std::ssize(given)}, {.device = device}).to(format.dtype), expected));
    for (double& value : given) value = -value;
    for (double& value : expected) value = -value;
  }
}

TEST_CASE("conversions to integers drop the fraction, and int64 keeps all its bits") {
  const Device device = EACH_DEVICE();
  const Tensor values = Tensor::from({-2.75, -0.5, 1.5, 255.9, 300}, {5}, {.device = device});
  CHECK(test::equal(values.to(DType::int64), {-2, 0, 1, 255, 300}));
  CHECK(test::equal(values.to(DType::int64).to(DType::uint8), {254, 0, 1, 255, 44}));

  const Tensor large = Tensor::full({2}, 0x1p60, {.dtype = DType::int64, .device = device});
  CHECK(test::equal(large + 1 - large, {1, 1}));
  CHECK(test::equal((large + 1).eq(large), {0, 0}));
  CHECK(((large + 1).sum() - large.sum()).item() == 2);
  CHECK(cat({large, large + 1}).argmax().item() == 2);
}

#ifdef __aarch64__  // On x86 the instruction itself does this, which UBSan would report.
TEST_CASE("a number that int64 can't hold becomes its lowest value, and so is no index") {
  const std::vector<double> numbers = {NAN, INFINITY, -INFINITY, 0x1p63, -1e30, 0x1p62};
  const std::vector<double> whole = {-0x1p63, -0x1p63, -0x1p63, -0x1p63, -0x1p63, 0x1p62};
  CHECK(test::equal(Tensor::from(numbers, {6}).to(DType::int64), whole));
  CHECK(test::equal(Tensor::from(numbers, {6}, {.dtype = DType::int64}), whole));
  CHECK_ERROR(Tensor::ones({3}).gather(0, Tensor::full({1}, NAN).to(DType::int64)).item(), "out of range");
}
#endif

TEST_CASE("a number isn't rounded to 16 bits before it is used") {
  const Tensor small = Tensor::full({2}, 0x1p-10, {.dtype = DType::float16, .device = EACH_DEVICE()});
  CHECK(test::equal(small * 0x1p20, {1024, 1024}));
  CHECK(test::equal(small.clone().mul_(0x1p20), {1024, 1024}));
  // The sum of these is beyond float16, but their mean isn't.
  CHECK(Tensor::full({100}, 1024, small.options()).mean().item() == 1024);
}

TEST_CASE("Philox gives the known answers published with Random123") {
  using Answer = std::array<uint32_t, 4>;
  const auto answer = [](kernels::Words counter, uint64_t key) {
    const auto [x, y, z, w] = kernels::philox(counter, key);
    return Answer{x, y, z, w};
  };
  CHECK(answer({0, 0, 0, 0}, 0) == Answer{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(answer({~0U, ~0U, ~0U, ~0U}, ~uint64_t{0}) == Answer{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  CHECK(answer({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0x299f31d0a4093822) ==
        Answer{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}

TEST_CASE("a counter gives its value and then advances, for all its copies") {
  const Counter counter(5);
  const std::vector<Counter> copies{counter};
  CHECK(counter.take(3).get() == 5);
  CHECK(copies[0].take(1).get() == 8);
  copies[0].set(-2);
  CHECK(counter.value() == -2);
  CHECK(counter == copies[0]);
  CHECK_FALSE(counter == Counter(-2));
}

TEST_CASE("capturing runs nothing, and each replay is one step") {
  NEEDS_CUDA();
  const Tensor total = Tensor::ones({3}, {.device = Device::cuda});
  const Counter counter;
  Tensor doubled;
  const auto step = [&] {
    counter.take(2);
    counter.take(1);
    doubled = total * 2;
    total.add_(doubled);
  };
  step();
  CapturedStep captured(step);
  const Tensor captured_doubled = doubled;
  CHECK(counter.value() == 3);
  CHECK(test::equal(total, {3, 3, 3}));

  captured.replay();
  step();
  CapturedStep moved = std::move(captured);
  moved.replay();
  CHECK(counter.value() == 12);
  CHECK(test::equal(total, {81, 81, 81}));
  CHECK(test::equal(captured_doubled, {54, 54, 54}));

  counter.set(100);
  moved.replay();
  CHECK(counter.value() == 103);
}

TEST_CASE("a step that can't be captured is an error that leaves everything as it was") {
  NEEDS_CUDA();
  const Tensor total = Tensor::ones({1}, {.device = Device::cuda});
  const Counter counter;
  const auto capture = [&](const std::function<void()>& forbidden) {
    return CapturedStep([&] {
      counter.take(1);
      total.add_(total);
      forbidden();
    });
  };
  CHECK_ERROR(capture([&] { total.item(); }), "captur");
  CHECK_ERROR(capture([&] { counter.set(7); }), "captur");
  CHECK_ERROR(capture([&] { total.copy_(Tensor::ones({1})); }), "captur");
  CHECK(counter.value() == 0);
  CHECK(total.item() == 1);
  CapturedStep allowed = capture([] {});
  allowed.replay();
  CHECK(total.item() == 2);
}

TEST_CASE("a floating number makes bytes float32, and an integer leaves them bytes") {
  const Device device = EACH_DEVICE();
  const auto tensor = [&](const std::vector<double>& values, DType dtype) {
    return Tensor::from(values, {3}, {dtype, device});
  };
  const Tensor x = tensor({0, 100, 200}, DType::uint8);
  CHECK(test::equal((x - 128.0) / 128.0, tensor({-1, -0.21875, 0.5625}, DType::float32)));
  CHECK(test::equal(x + 100.0F, tensor({100, 200, 300}, DType::float32)));
  CHECK(test::equal(2.0 * x, tensor({0, 200, 400}, DType::float32)));
  CHECK(test::equal(1.0 - x, tensor({1, -99, -199}, DType::float32)));
  CHECK(test::equal(x - 128, tensor({128, 228, 72}, DType::uint8)));
  CHECK(test::equal(minimum(x, Tensor::full({}, -1, {DType::int64, device})), x));
  CHECK(test::equal(255 - x, tensor({255, 155, 55}, DType::uint8)));
  CHECK(test::equal(size_t{2} * x + 1L, tensor({1, 201, 145}, DType::uint8)));
}

TEST_CASE("a floating number makes int64 float32, and an integer stays exact") {
  const Tensor x = Tensor::full({1}, 4e9, {DType::int64, EACH_DEVICE()});
  CHECK(test::equal(x * 1e10, Tensor::full({1}, 4e19, {.device = x.device()})));
  CHECK(x.clamp(0.0, 1.0).dtype() == DType::float32);
  constexpr int64_t large = (int64_t{1} << 60) + 1;
  CHECK((x + large - (large - 1)).item() == 4e9 + 1);
  CHECK((x + large).masked_fill(x.lt(0), 0.5).eq(x + large).item() == 1);
  CHECK_ERROR(x.mul_(2.0), "mul_", "float32", "int64");
}

TEST_CASE("masks are bool, and arithmetic on them promotes as in PyTorch") {
  const Device device = EACH_DEVICE();
  const auto tensor = [&](const std::vector<double>& values, DType dtype) {
    return Tensor::from(values, {3}, {dtype, device});
  };
  const Tensor mask = tensor({-1, 2, 0.5}, DType::float32).gt(0);
  CHECK(test::equal(mask, tensor({0, 1, 1}, DType::boolean)));
  CHECK(test::equal(mask * -10000, tensor({0, -10000, -10000}, DType::int64)));
  CHECK(test::equal(mask * 2 - 1, tensor({-1, 1, 1}, DType::int64)));
  CHECK(test::equal(1.0 - mask, tensor({1, 0, 0}, DType::float32)));
  CHECK(test::equal(mask + mask, mask));
  CHECK(test::equal(mask.clone().add_(mask), mask));
  CHECK(test::equal(where(mask, 3, 0), tensor({0, 3, 3}, DType::int64)));
  CHECK(test::equal(tensor({0, 256, 0.5}, DType::float32).to(DType::boolean), mask));
  CHECK(test::equal(tensor({0, 256, 0.5}, DType::boolean), mask));
  const Tensor places = Tensor::zeros({256}, {DType::int64, device});
  CHECK(mask.scatter_add(0, places, places.eq(0)).all().item() == 1);
  CHECK(mask.clone().fill_(256).sum().item() == 3);
  CHECK_ERROR(mask.add_(1), "add_", "int64", "bool");
  CHECK((std::ostringstream() << mask.to(Device::cpu)).str() == "tensor([false,  true,  true])");
}

TEST_CASE("element-wise results and copies keep their input's order in memory") {
  const Tensor x = Tensor::ones({2, 3, 4, 5}, {.device = EACH_DEVICE()});
  for (const Tensor& input :
       {x, x.transpose(0, 1), x.permute({3, 1, 0, 2}), x.contiguous(Layout::channels_last)}) {
    for (const Tensor& result :
         {input * 1, input.relu(), input.gt(0), input.clone(), input.to(DType::float16),
          Tensor::zeros_like(input), input[0][0][0] + input, input.masked_fill(input.contiguous().gt(0), 2)})
      CHECK(result.strides() == input.strides());
  }
}

TEST_CASE("empty braces reduce every dimension") {
  const Tensor x = Tensor::from({1, 2, 3, 9, 5, 4}, {2, 3});
  CHECK(test::equal(x.sum({}), x.sum()));
  CHECK(test::equal(x.mean({}), x.mean()));
  CHECK(test::equal(x.argmax({}), x.argmax()));
  CHECK(x.sum({}, true).shape() == Shape{1, 1});
  CHECK(test::equal(x.sum({1}), {6, 18}));
  CHECK(test::equal(x.argmax({1}), {2, 0}));
  CHECK_THROWS_WITH(x.argmax({0, 1}), ContainsSubstring("one dimension or none"));
}
