#include <fmt/core.h>

#include <map>
#include <string>
#include <utility>

#include <wick/kernels/channels/cpu.h>
#include <wick/kernels/conv/methods.h>
#include <wick/kernels/conv/sizes.h>
#include <wick/kernels/runtime/graph.h>
#include <wick/kernels/runtime/run.h>
#include <wick/tests/kernels/products.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/dice.h>
#include <wick/tests/support/guards.h>
#include <wick/tests/support/strict.h>

namespace wick::kernels {
namespace {

using test::Array;

ConvShape square(int batch, int in_channels, int out_channels, Window window, int groups = 1) {
  return {DType::float32, batch, in_channels, out_channels, groups, window, window};
}

// A window is {input, size, stride, padding, dilation}.
const std::vector<ConvShape> kShapes = {
    square(1, 1, 1, {1, 1}),
    square(2, 1, 32, {9, 3}),
    square(2, 3, 20, {6, 3, 1, 1}),
    square(2, 3, 17, {4, 1, 1, 1}),
    square(3, 5, 7, {8, 3, 2, 1}),
    square(2, 6, 4, {9, 3, 1, 2, 2}, 2),
    square(1, 4, 6, {7, 2, 3, 3}),
    square(2, 8, 8, {5, 1, 2}),
    square(2, 4, 8, {6, 3, 1, 1}, 4),
    square(3, 19, 70, {5, 1}),
    square(2, 35, 35, {7, 3, 1, 1}, 35),
    square(2, 16, 16, {8, 3, 2, 1}, 16),
    square(3, 32, 32, {13, 3, 2, 1}, 32),
    square(3, 48, 48, {9, 3, 1, 1}, 48),
    square(1, 16, 16, {1, 3, 1, 1}, 16),
    square(2, 21, 21, {9, 5, 1, 2}, 21),
    square(2, 40, 40, {4, 7, 1, 3}, 40),
    {DType::float32, 5, 48, 48, 48, {6, 3, 1, 1}, {35, 3, 1, 1}},
    square(2, 16, 32, {7, 3, 1, 1}),
    square(1, 80, 16, {5, 3}),
    square(1, 16, 16, {3, 3, 1, 3}),
    {DType::float32, 5, 32, 32, 1, {12, 3}, {14, 3, 1, 1}},
    square(2, 64, 48, {10, 1}),
    square(2, 300, 260, {3, 1}),
    square(2, 3, 16, {112, 1, 2}),
    square(2, 64, 64, {1, 3, 2, 1}),
    square(1, 24, 24, {32, 3, 1, 2, 2}, 24),
    square(2, 32, 32, {7, 3, 1, 1}, 8),
    square(1, 48, 48, {15, 3, 2, 1}, 3),
    square(2, 122, 126, {5, 3, 1, 1}, 2),
    square(2, 100, 24, {6, 3, 1, 4, 4}),
    square(1, 300, 8, {5, 3, 1, 12, 12}),
    {DType::float32, 2, 3, 5, 1, {7, 2, 2, 0}, {10, 4, 1, 2, 2}},
};

const std::vector<ConvShape> kEmptyShapes = {square(0, 3, 4, {5, 3}), square(2, 0, 4, {5, 3}),
                                             square(2, 3, 0, {5, 3})};

std::string describe(const ConvShape& shape) {
  std::string text = to_string(shape.dtype);
  for (const int value : key_of(shape)) text += fmt::format(" {}", value);
  return text;
}

/// A convolution's random operands, its results in fp64, and checks against them.
class Problem {
 public:
  Problem(const ConvShape& shape, Device device, int offset)
      : s_(shape),
        device_(device),
        offset_(offset),
        x_(array(input_size(s_), s_.dtype)),
        w_(array(weight_size(s_), s_.dtype)),
        dy_(array(output_size(s_), s_.dtype)),
        sums_(test::true_sums(s_, x_.values(), w_.values(), dy_.values())) {}

  /// Checks the three operations of either device. `start(operation)` runs one.
  template <class Start>
  void check_operations(double precision, const Start& start) {
    INFO(describe(s_) << " on " << to_string(device_) << ", offset " << offset_);
    const Array y = result(output_size(s_), s_.dtype);
    start(ConvForward{s_, x_.data(), w_.data(), y.data()});
    REQUIRE(y.holds(sums_.output, filter_size(s_), precision));
    for (const bool accumulate : {false, true}) {
      const Array dx = result(input_size(s_), s_.dtype, accumulate);
      start(ConvInputGradient{s_, dy_.data(), w_.data(), dx.data(), accumulate});
      REQUIRE(dx.holds(sums_.input_gradient, input_terms(), precision));
    }

    // cuDNN rounds a weight's gradient to the images' dtype.
    if (device_ == Device::cuda && s_.dtype != DType::float32)
      precision = s_.dtype == DType::float16 ? 0x1p-10 : 0x1p-7;
    for (const bool accumulate : {false, true}) {
      const Array dw = result(weight_size(s_), DType::float32, accumulate);
      start(ConvWeightGradient{s_, x_.data(), dy_.data(), dw.data<float>(), accumulate});
      REQUIRE(dw.holds(sums_.weight_gradient, output_pixels(s_), precision));
    }
  }

  /// Checks one of the CPU's methods, with all its gradients in one pass.
  void check_method(const ConvMethod& method, double precision, bool accumulate) {
    INFO(describe(s_) << " by " << method.name << " on " << num_threads() << " threads, offset " << offset_);
    const StoredSource input(s_.dtype, x_.data(), s_.in_channels);
    const Array y = result(output_size(s_), s_.dtype);
    StoredSink output(s_.dtype, y.data(), s_.out_channels);
    method.forward({s_, input, w_.data(), output});
    REQUIRE(y.holds(sums_.output, filter_size(s_), precision));

    const Array dx = result(input_size(s_), s_.dtype);
    const Array dw = result(weight_size(s_), DType::float32, accumulate);
    const Array db = result(s_.out_channels, DType::float32, accumulate);
    const ChannelTarget bias_gradient{db.data<float>(), accumulate};
    StoredSink input_gradient(s_.dtype, dx.data(), s_.in_channels);
    ChannelSums bias_sums(s_.out_channels, bias_gradient);
    method.backward({s_, StoredSource(s_.dtype, dy_.data(), s_.out_channels), &input, w_.data(),
                     &input_gradient, dw.data<float>(), accumulate, bias_gradient},
                    bias_sums);
    bias_sums.finish();
    REQUIRE(dx.holds(sums_.input_gradient, input_terms(), precision));
    REQUIRE(dw.holds(sums_.weight_gradient, output_pixels(s_), precision));
    REQUIRE(db.holds(sums_.bias_gradient, output_pixels(s_), precision));
  }

 private:
  Array array(int64_t count, DType dtype) { return {device_, dtype, count, offset_, random_}; }
  Array result(int64_t count, DType dtype, bool accumulate = false) {
    Array started = array(count, dtype);
    started.start(accumulate);
    return started;
  }
  int64_t input_terms() const {
    return int64_t{s_.rows.size} * s_.columns.size * s_.out_channels / s_.groups;
  }

  ConvShape s_;
  Device device_;
  int offset_;
  std::mt19937 random_{1};
  Array x_, w_, dy_;
  test::ConvSums sums_;
};

template <class Start>
void check_directions(const ConvShape& shape, Device device, int offset, double precision,
                      const Start& start) {
  Problem(shape, device, offset).check_operations(precision, start);
}

/// A shape of one of the families that the methods serve, or of none.
ConvShape random_shape(test::Dice& dice) {
  enum Family : uint8_t { any, dense, pointwise, depthwise, stem };
  const Family family = dice.among({any, any, dense, pointwise, depthwise, stem});
  const auto any_channels = [&] {
    return dice.among({dice.between(1, 9), dice.between(1, 70), 8 * dice.between(1, 8)});
  };
  const int largest = dice.among({3, 9, 20, 20, 64, 224});
  const auto window = [&] {
    Window w{dice.between(1, largest), 1};
    if (family == dense) w = {w.input, 3, 1, dice.between(0, 3)};
    if (family != dense && family != pointwise) {
      w.size = dice.among({1, 3, 3, dice.between(1, 7)});
      w = {w.input, w.size, dice.among({1, 2, dice.between(1, 5)}),
           dice.among({0, w.size / 2, dice.between(0, 4)}), dice.among({1, 1, dice.between(1, 3)})};
    }
    w.input = std::max(w.input, w.span() - 2 * w.padding);
    return w;
  };
  ConvShape s{.batch = dice.between(1, 5),
              .in_channels = any_channels(),
              .out_channels = any_channels(),
              .rows = window()};
  s.columns = dice.one_in(2) ? s.rows : window();
  if (family == any) {
    s.groups = dice.among({1, 1, 2, dice.between(1, 6)});
    s.in_channels = static_cast<int>(round_up(s.in_channels, s.groups));
    s.out_channels = static_cast<int>(round_up(s.out_channels, s.groups));
  }
  for (int* channels : {&s.in_channels, &s.out_channels}) {
    if (family == dense) *channels = dice.among({8, 16, 16}) * dice.between(2, largest < 10 ? 10 : 4);
    if (family == pointwise && largest < 10) *channels = dice.between(8, 600);
  }
  if (family == depthwise) s.groups = s.out_channels = s.in_channels;
  if (family == stem) s.in_channels = dice.between(1, 15);
  const bool is_quick = output_size(s) * (filter_size(s) + 40) + input_size(s) * 40 < 40'000'000;
  return is_quick ? s : random_shape(dice);
}

constexpr double kTf32 = 0x1p-10;

/// Changes the thread's MathSettings until the end of a scope.
class Settings {
 public:
  explicit Settings(MathSettings settings) : before_(std::exchange(math_settings(), settings)) {}
  ~Settings() { math_settings() = before_; }
  Settings(const Settings&) = delete;
  Settings& operator=(const Settings&) = delete;

 private:
  MathSettings before_;
};

TEST_CASE("each CPU method of convolution gives the sums of every shape that it takes", "[simd]") {
  const test::Strict strict(GENERATE(1, 3));
  for (const ConvMethod* method : conv_methods()) {
    int taken = 0;
    for (const ConvShape& shape : kShapes) {
      if (!method->takes(shape)) continue;
      Problem(shape, Device::cpu, taken % 2).check_method(*method, 4e-6, taken % 3 == 0);
      ++taken;
    }
    CHECK(taken > 1);
  }
}

TEST_CASE("the CPU gives the sums of random convolutions, and writes nowhere else", "[simd][sweep]") {
  std::map<std::string, int> counts;
  for (int round = 0; round < test::sweep_rounds(100); ++round) {
    INFO("round " << round);
    test::Dice dice(round);
    const test::Strict strict(dice.between(1, 3));
    ConvShape shape = random_shape(dice);
    shape.dtype =
        round % 2 == 0 ? DType::bfloat16 : dice.among({DType::float32, DType::float32, DType::float16});
    {
      Problem problem(shape, Device::cpu, dice.between(0, 2));
      for (const ConvMethod* method : conv_methods()) {
        if (!method->takes(shape)) continue;
        problem.check_method(*method, 2e-5, dice.one_in(2));
        ++counts[method->name];
      }
      if (dice.one_in(3)) problem.check_operations(2e-5, [](const auto& op) { op.cpu(); });
    }
    REQUIRE(test::take_stray_writes() == 0);
  }
  for (const ConvMethod* method : conv_methods()) CHECK(counts[method->name] >= test::sweep_rounds(4));
}

TEST_CASE("convolution takes any dtype, alignment and size") {
  const Device device = EACH_DEVICE();
  const DType dtype = GENERATE(DType::float32, DType::float16, DType::bfloat16);
  const bool has_dtype = device == Device::cpu || dtype != DType::bfloat16 || gpu_info().capability >= 80;
  SKIP_UNLESS(has_dtype, "bfloat16 needs sm_80");
  const Settings settings({.deterministic = true});
  int offset = 0;
  for (const auto* shapes : {&kShapes, &kEmptyShapes}) {
    for (ConvShape shape : *shapes) {
      shape.dtype = dtype;
      check_directions(shape, device, offset++ % 3, 2e-5, [&](const auto& op) { run(device, op); });
    }
  }
}

TEST_CASE("timing cuDNN's plans spoils no result, not even a sum so far") {
  NEEDS_CUDA();
  const Settings settings({.benchmark = true});
  check_directions(square(2, 16, 32, {7, 3, 1, 1}), Device::cuda, 0, kTf32,
                   [](const auto& op) { run(Device::cuda, op); });
}

TEST_CASE("a convolution can be captured, even before it has a plan") {
  NEEDS_CUDA();
  const Settings settings({.benchmark = GENERATE(false, true)});
  ConvShape shape = square(1, 8, 8, {4, 3});
  shape.dtype = GENERATE(DType::float32, DType::float16);
  // The first convolution makes the thread's handle, which a capture forbids.
  check_directions(shape, Device::cuda, 0, kTf32, [](const auto& op) { run(Device::cuda, op); });
  shape.batch = 3;
  check_directions(shape, Device::cuda, 0, kTf32, [](const auto& op) {
    const GpuGraph graph([&] { run(Device::cuda, op); });
    graph.launch();
    synchronize(Device::cuda);
  });
}

TEST_CASE("sums that threads share on the CPU repeat bit for bit") {
  const test::Strict strict;
  for (const ConvShape& s : kShapes) {
    INFO(describe(s));
    std::mt19937 random(1);
    const auto array = [&](int64_t count) { return Array(Device::cpu, DType::float32, count, 0, random); };
    const Array x = array(input_size(s));
    const Array dy = array(output_size(s));
    const Array dw = array(weight_size(s));
    const ConvWeightGradient op{s, x.data(), dy.data(), dw.data<float>()};
    op.cpu();
    const std::vector<double> first = dw.download();
    op.cpu();
    CHECK(dw.download() == first);
  }
}

}  // namespace
}  // namespace wick::kernels
