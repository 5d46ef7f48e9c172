#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include <wick/kernels/group_norm/group_norm.h>
#include <wick/kernels/runtime/element.h>
#include <wick/kernels/runtime/run.h>
#include <wick/kernels/runtime/stream.h>
#include <wick/tests/cudasim/cudasim.h>
#include <wick/tests/kernels/products.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/dice.h>
#include <wick/tests/support/guards.h>
#include <wick/tests/support/strict.h>

namespace wick::kernels {
namespace {

using test::Array;
using Doubles = std::vector<double>;

struct NormCase {
  DType dtype = DType::float32;
  int64_t samples;
  int pixels, groups, group_channels;
  int misaligned = -1;  ///< The number of the one operand, if any, that starts an element into its buffer.
  DType output_dtype = dtype, residual_dtype = dtype;

  int64_t channels() const { return int64_t{groups} * group_channels; }
  int64_t count() const { return samples * pixels * channels(); }
  int64_t group_of(int64_t i) const {
    return i / (pixels * channels()) * groups + i % channels() / group_channels;
  }

  /// Each group's mean of `term(index)`.
  template <class Term>
  Doubles means(Term term) const {
    Doubles found(count() == 0 ? 0 : samples * groups);
    for (int64_t i = 0; i < count(); ++i) found[group_of(i)] += term(i) / (pixels * group_channels);
    return found;
  }
  template <class Value>
  Doubles each(Value value) const {
    Doubles found(count());
    for (int64_t i = 0; i < count(); ++i) found[i] = value(i);
    return found;
  }
};

/// The operands of both directions, and checks of their results against formulas in fp64.
struct NormOperands {
  static constexpr int kOperands = 8;
  static constexpr float kEps = 1e-3F;

  Array array(DType dtype, int64_t count) {
    return {device, dtype, count, made++ == c.misaligned ? 1 : 0, random};
  }

  GroupNorm forward(void* sum_place = nullptr) const {
    return {c.dtype,
            c.samples,
            c.pixels,
            c.groups,
            c.group_channels,
            kEps,
            input.data(),
            weight.data<float>(),
            bias.data<float>(),
            mean.data<float>(),
            scale.data<float>(),
            output.data(),
            sum_place != nullptr ? residual.data() : nullptr,
            sum_place,
            c.residual_dtype,
            c.output_dtype};
  }

  GroupNormGradient backward(GroupNorm op) const {
    op.bias = nullptr;
    op.output = input_gradient.data();
    return {op, gradient.data(), false, {weight_gradient.data<float>()}, {bias_gradient.data<float>()}};
  }

  /// A float32 mean is only so close to the true one, which moves all of a group's results. So it is checked
  /// apart, and they are compared with what follows from it.
  void check_forward(Array* sum_place) {
    x = c.each([&](int64_t i) {
      if (sum_place == nullptr) return input.values()[i];
      const auto exact = static_cast<float>(input.values()[i] + residual.values()[i]);
      return with_floating_type(c.dtype,
                                [&]<class T>() -> double { return convert<float>(convert<T>(exact)); });
    });
    output.start(false);
    run(device, forward(sum_place != nullptr ? sum_place->data() : nullptr));
    if (sum_place != nullptr) REQUIRE(sum_place->holds(x, 0, 0));
    const Doubles means = c.means([&](int64_t i) { return x[i]; });
    scales = c.means([&](int64_t i) { return std::pow(x[i] - means[c.group_of(i)], 2); });
    for (double& value : scales) value = 1 / std::sqrt(value + kEps);
    REQUIRE(mean.holds(means, 0, 1e-6));
    const Doubles found = scale.elements();
    double worst = 0;
    for (size_t i = 0; i < found.size(); ++i) worst = std::max(std::abs(found[i] / scales[i] - 1), worst);
    REQUIRE(worst < 3e-6);
    const Doubles rounded = mean.elements();
    standard = c.each([&](int64_t i) { return (x[i] - rounded[c.group_of(i)]) * scales[c.group_of(i)]; });
    REQUIRE(output.holds(c.each([&](int64_t i) {
      return standard[i] * weight.values()[i % c.channels()] + bias.values()[i % c.channels()];
    }),
                         0, 5e-6));
  }

  void check_backward(const GroupNormGradient& op) {
    if (op.forward.output != nullptr) input_gradient.start(op.accumulate);
    if (op.weight_gradient.data != nullptr) weight_gradient.start(op.weight_gradient.accumulate);
    if (op.bias_gradient.data != nullptr) bias_gradient.start(op.bias_gradient.accumulate);
    run(device, op);
    const double* dy = gradient.values();
    const Doubles scaled = c.each([&](int64_t i) { return dy[i] * weight.values()[i % c.channels()]; });
    const Doubles plain = c.means([&](int64_t i) { return scaled[i]; });
    const Doubles weighted = c.means([&](int64_t i) { return scaled[i] * standard[i]; });
    const Doubles dx = c.each([&](int64_t i) {
      const int64_t group = c.group_of(i);
      return (scaled[i] - plain[group] - standard[i] * weighted[group]) * scales[group];
    });
    Doubles weights(c.channels());
    Doubles biases(c.channels());
    for (int64_t i = 0; i < c.count(); ++i) {
      weights[i % c.channels()] += dy[i] * standard[i];
      biases[i % c.channels()] += dy[i];
    }
    if (op.forward.output != nullptr) REQUIRE(input_gradient.holds(dx, 0, 2e-5));
    if (op.weight_gradient.data != nullptr)
      REQUIRE(weight_gradient.holds(weights, c.samples * c.pixels, 3e-6));
    if (op.bias_gradient.data != nullptr) REQUIRE(bias_gradient.holds(biases, c.samples * c.pixels, 3e-6));
  }

  Device device;
  NormCase c;
  std::mt19937 random{1};
  int made = 0;
  Array input = array(c.dtype, c.count()), residual = array(c.residual_dtype, c.count()),
        sum = array(c.dtype, c.count());
  Array output = array(c.output_dtype, c.count()), gradient = array(c.output_dtype, c.count());
  Array input_gradient = array(c.dtype, c.count());
  Array weight = array(DType::float32, c.channels()), bias = array(DType::float32, c.channels());
  Array weight_gradient = array(DType::float32, c.channels());
  Array bias_gradient = array(DType::float32, c.channels());
  Array mean = array(DType::float32, c.count() == 0 ? 0 : c.samples * c.groups);
  Array scale = array(DType::float32, mean.size());
  Doubles x{}, scales{}, standard{};
};

TEST_CASE("group norm and its gradients are right for random sizes, options and addresses", "[sweep]") {
  const Device device = EACH_DEVICE();
  for (int round = 0; round < test::sweep_rounds(150); ++round) {
    test::Dice dice(round);
    const test::Strict strict(dice.between(1, 3));
    NormCase c{};
    do {
      c = {dice.among({DType::float32, DType::float16, DType::bfloat16}),
           dice.among({1, 2, 3, 37, 300}),
           dice.among({1, 1, 1, 2, 9, 130}),
           dice.among({1, 1, 2, 3, 32}),
           dice.among({1, 2, 3, 8, 8, 24, 67, 264, 768, 2'056, 4'096, 4'104, 17'000}),
           dice.between(-NormOperands::kOperands, NormOperands::kOperands - 1)};
    } while (c.count() > 40'000);
    const auto any_dtype = [&] { return dice.among({DType::float32, DType::float16, DType::bfloat16}); };
    if (device == Device::cuda) c.output_dtype = any_dtype();
    if (c.dtype == DType::float32) c.residual_dtype = any_dtype();
    CAPTURE(to_string(c.output_dtype), to_string(c.residual_dtype));
    CAPTURE(round, to_string(c.dtype), c.samples, c.pixels, c.groups, c.group_channels, c.misaligned);
    NormOperands operands{device, c};
    Array* const term = c.residual_dtype == c.dtype ? &operands.residual : &operands.input;
    auto* const sum =
        dice.among<Array*>({nullptr, nullptr, &operands.sum, &operands.sum, &operands.input, term});
    operands.check_forward(sum);
    GroupNormGradient op = operands.backward(operands.forward(sum != nullptr ? sum->data() : nullptr));
    op.accumulate = dice.one_in(2);
    if (dice.one_in(5)) op.forward.output = nullptr;
    for (ChannelTarget* target : {&op.weight_gradient, &op.bias_gradient}) {
      target->accumulate = dice.one_in(2);
      if (dice.one_in(3)) target->data = nullptr;
    }
    operands.check_backward(op);
    REQUIRE(test::take_stray_writes() == 0);
  }
}

TEST_CASE(
    "LayerNorm's three gradients are right together, for rows on both sides of what a GPU's block holds") {
  const Device device = EACH_DEVICE();
  const DType dtype = GENERATE(DType::float32, DType::bfloat16);
  for (const auto& [samples, channels] :
       {std::pair{1'100, 8}, {5, 16}, {300, 72}, {37, 768}, {9, 4'096}, {3, 4'104}}) {
    CAPTURE(to_string(dtype), samples, channels);
    NormOperands operands{device, {dtype, samples, 1, 1, channels}};
    operands.check_forward(nullptr);
    operands.check_backward(operands.backward(operands.forward()));
  }
}

TEST_CASE("group norm takes empty sizes, whose parameters have gradients of zero") {
  const Device device = EACH_DEVICE();
  for (const NormCase& c : {NormCase{DType::float32, 0, 3, 2, 4},
                            {DType::float16, 3, 0, 2, 3},
                            {DType::bfloat16, 3, 2, 2, 0},
                            {DType::float32, 3, 1, 0, 4}}) {
    NormOperands operands{device, c};
    operands.check_forward(&operands.sum);
    operands.check_backward(operands.backward(operands.forward()));
  }
}

TEST_CASE("group norm keeps the variance's digits far from zero, and when the first element is an outlier") {
  const Device device = EACH_DEVICE();
  for (const NormCase& c : {NormCase{DType::float32, 3, 1, 1, 771}, {DType::float32, 2, 900, 2, 12}}) {
    NormOperands far{device, c};
    far.input.rescale(1, 1e5);
    far.check_forward(nullptr);
    far.check_backward(far.backward(far.forward()));

    const NormOperands near{device, c};
    const float outlier = 1e4;
    copy_bytes(near.input.data(), device, &outlier, Device::cpu, sizeof(outlier));
    run(device, near.forward());
    const Doubles x = near.input.elements();
    const double mean = c.means([&](int64_t i) { return x[i]; })[0];
    const double variance = c.means([&](int64_t i) { return std::pow(x[i] - mean, 2); })[0];
    CHECK(std::abs(near.scale.elements()[0] * std::sqrt(variance + NormOperands::kEps) - 1) < 3e-6);
  }
}

TEST_CASE("the CPU's group norm gives the same bits with any number of threads", "[simd]") {
  for (const NormCase& c : {NormCase{DType::float32, 700, 1, 1, 100},
                            {DType::float32, 1, 400, 30, 7},
                            {DType::float32, 2, 1, 9, 3'000}}) {
    const auto results = [&](int threads) {
      const test::Strict strict(threads);
      NormOperands operands{Device::cpu, c};
      operands.check_forward(&operands.sum);
      const GroupNormGradient op = operands.backward(operands.forward(operands.sum.data()));
      operands.check_backward(op);
      // Terms that cancel leave the rounding errors of the sum's order, even in fp64.
      operands.gradient.data<float>()[0] = 1e14F;
      operands.gradient.data<float>()[c.count() - c.channels()] = -1e14F;
      run(Device::cpu, op);
      return std::vector{operands.output.elements(), operands.input_gradient.elements(),
                         operands.weight_gradient.elements(), operands.bias_gradient.elements()};
    };
    const auto alone = results(1);
    for (const int threads : {2, 3, 5}) CHECK((results(threads) == alone));
  }
}

#if WICK_CUDASIM
TEST_CASE("a LayerNorm with a residual is one launch, which moves each operand once") {
  const NormOperands operands{Device::cuda, {DType::bfloat16, 10, 1, 1, 768}};
  const auto before = cudasim::counters();
  run(Device::cuda, operands.forward(operands.sum.data()));
  context().stream().synchronize();
  const auto used = cudasim::counters() - before;
  CHECK(used.kernel_launches == 1);
  CHECK(used.kernel_bytes_read == 2 * 7'680 * 2 + 2 * 768 * 4);
  CHECK(used.kernel_bytes_written == 2 * 7'680 * 2 + 2 * 10 * 4);
}
#endif

}  // namespace
}  // namespace wick::kernels
