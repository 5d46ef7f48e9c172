#include <random>

#include <wick/core/random.h>
#include <wick/core/tensor.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>

namespace wick {
namespace {

/// The stream behind initial weights, which is the one behind PyTorch's CPU generator.
struct WeightStream {
  std::mt19937 next{0};
};

}  // namespace

Generator& generator() { return context().state<Generator>(); }

void manual_seed(uint64_t seed) {
  generator().seed.set(static_cast<int64_t>(seed));
  generator().calls.set(0);
  context().state<WeightStream>().next.seed(static_cast<uint32_t>(seed));
}

const Tensor& Tensor::uniform_(double low, double high) const {
  check(is_floating(dtype()), "uniform_: the tensor must be floating, but is {}", dtype());
  check(low <= high, "uniform_: the lower bound, {}, lies above the upper, {}", low, high);
  std::mt19937& next = context().state<WeightStream>().next;
  const auto start = static_cast<float>(low);
  const float width = static_cast<float>(high) - start;
  const Tensor drawn = empty(shape());
  for (float *value = drawn.data<float>(), *end = value + drawn.numel(); value != end; ++value) {
    *value = static_cast<float>(static_cast<double>(next() & 0xffffff) * 0x1p-24 * width + start);
  }
  return copy_(drawn);
}

}  // namespace wick
