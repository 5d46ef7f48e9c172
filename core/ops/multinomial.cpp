
#include <cmath>

#include <wick/core/ops/device_check.h>
#include <wick/core/ops/elementwise.h>
#include <wick/kernels/choice/choice.h>
#include <wick/kernels/runtime/check.h>

namespace wick {
namespace {

/// Each category waits for an exponential time, divided by its weight, and the first to come are drawn.
Tensor draw_distinct(const Tensor& weights, int64_t samples) {
  const auto speed = [](Input weight, Input u) {
    return log(weight) - log(-log1p(-minimum(u + 0x1p-25, 1 - 0x1p-24)));
  };
  const Tensor speeds = formula("multinomial", speed)(weights, Tensor::rand_like(weights));
  // A weight that is negative or isn't finite comes first, and one of 0 comes only if there are too few
  // others.
  const auto [fastest, drawn] = speeds.topk(samples);
  const auto is_bad = [](Input x) { return 1 - (abs(x) < INFINITY); };
  return call(CheckedOnDevice{"multinomial", Fault::bad_weights}, drawn,
              formula("multinomial", is_bad)(fastest));
}

/// The inputs are the weights, and a uniform number for each draw.
struct DrawWithReplacement {
  static constexpr const char* name = "multinomial";

  static Tensor describe(const Tensors& inputs) {
    return planned(inputs[1].shape(), {DType::int64, inputs[1].device()});
  }
  static void compute(const Record& record) {
    const Tensor weights = record.inputs[0].contiguous();
    const Tensor sums = weights.cumsum(1);
    const Tensor least = weights.amin(1);
    const Device device = weights.device();
    const Tensor& uniform = record.inputs[1];
    kernels::run(device,
                 kernels::Choose{weights.size(0), weights.size(1), uniform.size(1), weights.data<float>(),
                                 sums.data<float>(), least.data<float>(), uniform.data<float>(),
                                 record.result().data<int64_t>(), fault_word(device)});
    if (device == Device::cpu) throw_if_faulted(device);
  }
};

}  // namespace

Tensor Tensor::multinomial(int64_t samples, bool replacement) const {
  check_floating("multinomial", *this);
  check((dim() == 1 || dim() == 2) && size(-1) > 0,
        "multinomial: the weights must be [categories] or [batch, categories], but are {}", shape());
  check(samples > 0 && (replacement || samples <= size(-1)),
        "multinomial: can't draw {} samples of {} categories{}", samples, size(-1),
        replacement ? "" : " without replacement");
  if (dim() == 1) return unsqueeze(0).multinomial(samples, replacement).squeeze(0);
  const Tensor weights = detach().to(DType::float32);
  if (!replacement && samples > 1) return draw_distinct(weights, samples);
  return call(DrawWithReplacement{}, weights, rand_like(empty({size(0), samples}, {.device = device()})));
}

}  // namespace wick
