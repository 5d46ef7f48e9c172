// Seeded sweeps of softmax and cross-entropy against formulas in fp64. A GPU cuts a row by its length and its
// address, so the sweeps vary both.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include <wick/kernels/loss/loss.h>
#include <wick/kernels/runtime/run.h>
#include <wick/kernels/softmax/softmax.h>
#include <wick/tests/kernels/products.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/dice.h>
#include <wick/tests/support/guards.h>
#include <wick/tests/support/strict.h>

namespace wick::kernels {
namespace {

/// Random sizes and addresses, and scores of those.
struct RandomRows {
  RandomRows(Device chosen_device, int round) : device(chosen_device), dice(round) {
    scores.rescale(dice.among({1, 8}), dice.among({0, 0, 100}));
  }

  /// Most start as far into their buffers as the scores do.
  test::Array array() { return {device, dtype, rows * columns, dice.one_in(8) ? 1 : offset, random}; }
  test::Array floats(int64_t count) { return {device, DType::float32, count, 0, random}; }

  int64_t index(int64_t row, int column) const {
    return (row / stride * columns + column) * stride + row % stride;
  }

  /// Calls `body(index, column)` along a row.
  template <class Body>
  void along(int64_t row, Body body) const {
    for (int column = 0; column < columns; ++column) body(index(row, column), column);
  }

  std::vector<double> log_probabilities() const {
    std::vector<double> found(scores.values(), scores.values() + scores.size());
    for (int64_t row = 0; row < rows; ++row) {
      double sum = 0;
      along(row, [&](int64_t i, int /*column*/) { sum += std::exp(found[i]); });
      along(row, [&, shift = std::log(sum)](int64_t i, int /*column*/) { found[i] -= shift; });
    }
    return found;
  }

  Device device;
  test::Dice dice;
  std::mt19937 random{1};
  DType dtype = dice.among({DType::float32, DType::float16, DType::bfloat16});
  int columns = dice.among({dice.between(1, 40), dice.between(1, 300),
                            (1 << dice.between(3, 13)) + dice.between(-1, 1), dice.between(1, 20'000)});
  int64_t stride = device == Device::cuda && columns < 300 && dice.one_in(3) ? dice.between(2, 45) : 1;
  int64_t rows = stride * dice.between(1, std::clamp<int>(20'000 / (columns * stride), 2, 300));
  int offset = dice.among({0, dice.between(0, 7)});
  test::Array scores = array();
};

TEST_CASE("softmax and its gradient are right for random lengths, strides and addresses", "[sweep]") {
  const Device device = EACH_DEVICE();
  const test::Strict strict;
  for (int round = 0; round < test::sweep_rounds(60); ++round) {
    RandomRows c(device, round);
    const bool logarithm = c.dice.one_in(2);
    CAPTURE(round, to_string(c.dtype), c.rows, c.columns, c.stride, c.offset, logarithm);
    test::Array output = c.array();
    const Softmax op{c.dtype, c.rows, c.columns, logarithm, c.scores.data(), output.data(), c.stride};
    output.start(false);
    run(device, op);
    std::vector<double> expected = c.log_probabilities();
    for (double& value : expected) value = logarithm ? value : std::exp(value);
    // Probabilities shrink with the row's length, and so must their bound, as far as float16's smallest.
    const double largest = std::ranges::max(expected);
    REQUIRE(output.holds(expected, 0, logarithm ? 3e-6 : 1e-6 * largest + 3e-8));

    const test::Array gradient = c.array();
    test::Array input_gradient = c.array();
    input_gradient.start(false);
    run(device, SoftmaxGradient{op, gradient.data(), input_gradient.data()});
    const std::vector<double> y = output.elements();
    const double* dy = gradient.values();
    for (int64_t row = 0; row < c.rows; ++row) {
      double total = 0;
      c.along(row, [&](int64_t i, int /*column*/) { total += logarithm ? dy[i] : dy[i] * y[i]; });
      c.along(row, [&](int64_t i, int /*column*/) {
        expected[i] = logarithm ? dy[i] - std::exp(y[i]) * total : y[i] * (dy[i] - total);
      });
    }
    REQUIRE(input_gradient.holds(expected, 0, logarithm ? 3e-6 : 1e-6 * largest + 3e-8));
    REQUIRE(test::take_stray_writes() == 0);
  }
}

TEST_CASE("the loss and its gradient are right for random lengths, strides, addresses and options",
          "[sweep]") {
  constexpr int64_t ignored = -100;
  const Device device = EACH_DEVICE();
  const test::Strict strict;
  for (int round = 0; round < test::sweep_rounds(60); ++round) {
    RandomRows c(device, round);
    const bool logits = !c.dice.one_in(4);
    const float smoothing = c.dice.among({0.0F, 0.25F});
    CAPTURE(round, to_string(c.dtype), c.rows, c.columns, c.stride, c.offset, logits, smoothing);
    const double* x = c.scores.values();
    const std::vector<double> logarithms =
        logits ? c.log_probabilities() : std::vector(x, x + c.scores.size());
    const test::Array weights = c.floats(c.rows);
    std::vector<int64_t> labels(c.rows, ignored);
    std::vector<double> losses(c.rows);
    std::vector<double> gradients(c.scores.size());
    double correct = 0;
    for (int64_t row = 0; row < c.rows; ++row) {
      if (c.dice.one_in(6)) continue;
      int first = 0;  // In 16 bits the highest score often ties, and only its first column is right.
      int last = 0;
      c.along(row, [&](int64_t i, int column) {
        if (x[i] > x[c.index(row, first)]) first = column;
        if (x[i] >= x[c.index(row, last)]) last = column;
      });
      labels[row] = c.dice.among({first, last, 0, c.columns - 1, c.dice.between(0, c.columns - 1)});
      correct += labels[row] == first ? 1 : 0;
      c.along(row, [&](int64_t i, int column) {
        const double wanted = (column == labels[row] ? 1 - smoothing : 0) + double{smoothing} / c.columns;
        losses[row] -= wanted * logarithms[i];
        gradients[i] = weights.values()[row] * ((logits ? std::exp(logarithms[i]) : 0) - wanted);
      });
    }

    const Buffer stored(labels.size() * sizeof(int64_t), device);
    copy_bytes(stored.data(), device, labels.data(), Device::cpu, labels.size() * sizeof(int64_t));
    const test::Array kept = c.floats(1 + 2 * c.rows);
    test::Array each = c.floats(c.rows);
    test::Array sums = c.floats(3);
    sums.rescale(0, 0);
    each.start(false);
    const Classification batch{c.dtype,         c.rows,    c.columns,
                               c.scores.data(), logits,    stored.data<int64_t>(),
                               ignored,         smoothing, kept.data<float>() + 1,
                               c.stride};
    run(device, Loss{batch, each.data<float>(), nullptr, false, kept.data<float>(), sums.data<float>(),
                     fault_word(device)});
    REQUIRE(each.holds(losses, 0, logits ? 5e-6 : 2e-5));
    const std::vector<double> found = sums.elements();
    REQUIRE(found[0] ==
            Approx(std::accumulate(losses.begin(), losses.end(), 0.0)).epsilon(1e-6).margin(1e-4));
    REQUIRE(found[1] == correct);
    REQUIRE(found[2] == c.rows - std::ranges::count(labels, ignored));

    test::Array gradient = c.array();
    gradient.start(false);
    run(device, LossGradient{batch, weights.data<float>(), true, kept.data<float>(), gradient.data()});
    REQUIRE(gradient.holds(gradients, 0, 3e-7));
    REQUIRE(test::take_stray_writes() == 0);
  }
}

}  // namespace
}  // namespace wick::kernels
