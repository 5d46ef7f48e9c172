#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <optional>
#include <random>
#include <span>
#include <utility>

#include <wick/core/autograd.h>
#include <wick/core/generator.h>
#include <wick/core/graph/modes.h>
#include <wick/core/random.h>
#include <wick/core/tensor.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>

namespace wick {
namespace {

/// The stream behind initial weights, which is the one behind PyTorch's CPU generator.
class WeightStream {
 public:
  explicit WeightStream(uint32_t seed = 0) : bits_(seed) {}

  /// In [0, 1), as fine as a float is.
  float uniform() { return static_cast<float>(bits_() & 0xffffff) * 0x1p-24F; }

  /// In [0, count).
  uint64_t below(uint64_t count, bool wide = false) {
    const uint64_t first = bits_();
    return (wide ? first << 32 | bits_() : first) % count;
  }

  /// Box and Muller's method, in PyTorch's order: by blocks, or one by one if there is no whole block.
  void fill_normal(std::span<float> values) {
    if (values.size() < kBlock) {
      std::ranges::generate(values, [&] { return static_cast<float>(normal()); });
      return;
    }
    const auto draw = [&](std::span<float> part) { std::ranges::generate(part, [&] { return uniform(); }); };
    draw(values);
    for (size_t start = 0; start + kBlock <= values.size(); start += kBlock)
      make_normal(values.subspan(start, kBlock));
    if (values.size() % kBlock == 0) return;
    draw(values.last(kBlock));
    make_normal(values.last(kBlock));
  }

 private:
  static constexpr size_t kBlock = 16;

  static std::complex<double> normal_pair(double for_radius, double for_angle) {
    return std::polar(std::sqrt(-2 * std::log1p(-for_radius)), 2 * std::numbers::pi * for_angle);
  }

  static void make_normal(std::span<float> block) {
    for (size_t i = 0; i < kBlock / 2; ++i) {
      const std::complex<float> pair(normal_pair(block[i], block[i + kBlock / 2]));
      block[i] = pair.real();
      block[i + kBlock / 2] = pair.imag();
    }
  }

  double fine_uniform() {
    const uint64_t high = bits_() & 0x1fffff;
    return static_cast<double>(high << 32 | bits_()) * 0x1p-53;
  }

  double normal() {
    if (const std::optional<double> spare = std::exchange(spare_, std::nullopt)) return *spare;
    const double for_angle = fine_uniform();
    const std::complex<double> pair = normal_pair(fine_uniform(), for_angle);
    spare_ = pair.imag();
    return pair.real();
  }

  std::mt19937 bits_;
  std::optional<double> spare_;
};

WeightStream& stream_for_draw() {
  note_host_work(
      "draws random numbers on the host; batch_randn(), randn_like() and their kin draw on the device");
  return context().state<WeightStream>();
}

std::span<float> elements(const Tensor& tensor) {
  return {tensor.data<float>(), static_cast<size_t>(tensor.numel())};
}

Tensor counted_noise(const char* name, Tensor (*draw_like)(const Tensor&), const Shape& shape,
                     TensorOptions options) {
  check(is_floating(options.dtype), "{}: the dtype must be floating, but is {}", name, options.dtype);
  const bool requires_grad = std::exchange(options.requires_grad, false);
  Tensor noise = draw_like(Tensor::empty(shape, options));
  if (requires_grad) noise.requires_grad_();
  return noise;
}

}  // namespace

Generator& generator() { return context().state<Generator>(); }

SkipInitialization::SkipInitialization() : before_(std::exchange(generator().skips_host_draws, true)) {}
SkipInitialization::~SkipInitialization() { generator().skips_host_draws = before_; }

void manual_seed(uint64_t seed) {
  generator().seed.set(static_cast<int64_t>(seed));
  generator().calls.set(0);
  seed_host_draws(static_cast<uint32_t>(seed));
}

void seed_host_draws(uint32_t seed) { context().state<WeightStream>() = WeightStream(seed); }

int64_t dropout_calls() { return generator().calls.value(); }

void set_dropout_calls(int64_t calls) {
  check(calls >= 0, "set_dropout_calls: the count can't be negative, but is {}", calls);
  generator().calls.set(calls);
}

Tensor Tensor::rand(const Shape& shape, const TensorOptions& options) {
  const NoGrad no_grad;
  return empty(shape, options).uniform_();
}

Tensor Tensor::randn(const Shape& shape, const TensorOptions& options) {
  const NoGrad no_grad;
  return empty(shape, options).normal_();
}

Tensor Tensor::randint(int64_t low, int64_t high, const Shape& shape, const TensorOptions& options) {
  check(low < high, "randint: the lower bound, {}, must lie below the upper, {}", low, high);
  WeightStream& stream = stream_for_draw();
  const Tensor drawn = empty(shape, {DType::int64});
  const uint64_t count = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  std::generate_n(drawn.data<int64_t>(), drawn.numel(), [&] {
    return static_cast<int64_t>(static_cast<uint64_t>(low) + stream.below(count, count >= 1U << 28));
  });
  const NoGrad no_grad;
  return empty(shape, options).copy_(drawn);
}

Tensor Tensor::randperm(int64_t count, const TensorOptions& options) {
  WeightStream& stream = stream_for_draw();
  const Tensor drawn = arange(count);
  auto* order = drawn.data<int64_t>();
  for (int64_t i = 0; i + 1 < count; ++i) std::swap(order[i], order[i + stream.below(count - i)]);
  const NoGrad no_grad;
  return empty({count}, options).copy_(drawn);
}

Tensor batch_rand(const Shape& shape, const TensorOptions& options) {
  return counted_noise("batch_rand", Tensor::rand_like, shape, options);
}

Tensor batch_randn(const Shape& shape, const TensorOptions& options) {
  return counted_noise("batch_randn", Tensor::randn_like, shape, options);
}

Tensor batch_randint(int64_t low, int64_t high, const Shape& shape, Device device) {
  // A draw has 24 bits, so in a wider range some numbers would be much likelier than others.
  constexpr uint64_t widest = 1 << 20;
  const uint64_t count = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  check(low < high && count <= widest,
        "batch_randint: the range from {} up to {} must hold from 1 to {} numbers", low, high, widest);
  return (batch_rand(shape, {.device = device}) * count).to(DType::int64) + low;
}

const Tensor& Tensor::uniform_(double low, double high) const {
  check(is_floating(dtype()), "uniform_: the tensor must be floating, but is {}", dtype());
  check(low <= high, "uniform_: the lower bound, {}, lies above the upper, {}", low, high);
  if (generator().skips_host_draws) return *this;
  WeightStream& stream = stream_for_draw();
  const auto start = static_cast<float>(low);
  const float width = static_cast<float>(high) - start;
  const Tensor drawn = empty(shape());
  for (float& value : elements(drawn))
    value = static_cast<float>(static_cast<double>(stream.uniform()) * width + start);
  return copy_(drawn);
}

const Tensor& Tensor::normal_(double mean, double std) const {
  check(is_floating(dtype()), "normal_: the tensor must be floating, but is {}", dtype());
  check(std >= 0, "normal_: the standard deviation must be at least 0, but is {}", std);
  if (generator().skips_host_draws) return *this;
  const Tensor drawn = empty(shape());
  stream_for_draw().fill_normal(elements(drawn));
  for (float& value : elements(drawn)) value = static_cast<float>(value * std + mean);
  return copy_(drawn);
}

}  // namespace wick
