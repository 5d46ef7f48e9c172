// The losses that compare each element with a target.
#include <wick/core/ops/arguments.h>
#include <wick/core/ops/device_check.h>
#include <wick/core/ops/elementwise.h>
#include <wick/core/shape.h>
#include <wick/core/step_share.h>
#include <wick/kernels/runtime/check.h>

namespace wick::nn {
namespace {

/// `each(input, target)` gives the elements' losses, in float32. A weighted mean divides by their number,
/// unless it is `over_weights`.
template <class Each>
Tensor element_loss(const char* name, const Tensor& input, const Tensor& target,
                    const ElementLossOptions& options, Each each, bool over_weights = false) {
  check_floating(name, input);
  // Broadcasting would hide common slips, such as a target [N] for an input [N, 1] or [N, N].
  check(target.dim() == 0 || target.shape() == input.shape(),
        "{}: the target {} must have the input's shape, {}; view() or expand() it if that is meant", name,
        target.shape(), input.shape());
  for (const Tensor& factor : {options.weight, options.pos_weight}) {
    if (factor.defined()) broadcast_strides(name, factor, input.shape());
  }
  const Tensor losses = each(input.to(DType::float32), target.to(DType::float32));
  if (!options.weight.defined()) return reduce_losses(losses, options.reduction);
  const Tensor weight = options.weight.to(DType::float32);
  if (!over_weights || options.reduction != Reduction::mean)
    return reduce_losses(losses * weight, options.reduction);
  return mean_over((losses * weight).sum(), weight.expand(input.shape()).sum());
}

/// An error at once on the CPU, and on a GPU when the host next waits for it. NaN is no probability either.
void check_probabilities(const Tensor& input, const Tensor& target) {
  const auto outside = [](Input p, Input y) { return 1 - (p >= 0) * (p <= 1) * (y >= 0) * (y <= 1); };
  check_on_device(formula("binary_cross_entropy", outside)(input.detach(), target.detach()),
                  Fault::bad_probability);
}

/// Its gradient is written out, since the logarithm's own would be infinite at a probability of 0 or 1.
struct BinaryLosses {
  static constexpr const char* name = "binary_cross_entropy";

  static Tensor describe(const Tensors& inputs) { return planned_like(inputs[0], DType::float32); }
  static void compute(const Record& record) {
    check_probabilities(record.inputs[0], record.inputs[1]);
    const auto loss = [](Input p, Input y) {
      return (y - 1) * maximum(log1p(-p), -100) - y * maximum(log(p), -100);
    };
    record.set_result(formula(name, loss)(record.inputs[0], record.inputs[1]));
  }
  static autograd::Backward derivative(const Record& record) {
    return [p = autograd::Saved(record.inputs[0]), y = autograd::Saved(record.inputs[1])](
               const Tensor& gradient, autograd::Gradients& inputs) {
      const auto by_input = [](Input g, Input a, Input b) {
        return g * (a - b) / maximum(a * (1 - a), 1e-12);
      };
      if (inputs.wanted(0)) inputs.add(0, formula(name, by_input)(gradient, p(), y()));
      if (inputs.wanted(1)) inputs.add(1, gradient * ((-p()).log1p() - p().log()));
    };
  }
};

Tensor binary_losses(const Tensor& input, const Tensor& target) {
  check_same_device(BinaryLosses::name, input, target);
  return call(BinaryLosses{}, input, target);
}

const Formula& absolute_error() {
  return formula("l1_loss", [](Input x, Input y) { return abs(x - y); });
}

}  // namespace

Tensor mse_loss(const Tensor& input, const Tensor& target, const ElementLossOptions& options) {
  return element_loss("mse_loss", input, target, options,
                      formula("mse_loss", [](Input x, Input y) { return (x - y) * (x - y); }),
                      /*over_weights=*/true);
}

Tensor l1_loss(const Tensor& input, const Tensor& target, const ElementLossOptions& options) {
  return element_loss("l1_loss", input, target, options, absolute_error(), /*over_weights=*/true);
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, const ElementLossOptions& options) {
  check(options.beta >= 0, "smooth_l1_loss: beta can't be negative, but is {}", options.beta);
  if (options.beta == 0) return element_loss("smooth_l1_loss", input, target, options, absolute_error());
  const auto loss = [](Input x, Input y, Input beta, Input half, Input curvature) {
    const Element error = abs(x - y);
    return where(error < beta, error * (error * curvature), error - half);
  };
  return element_loss("smooth_l1_loss", input, target, options, [&](const Tensor& x, const Tensor& y) {
    return formula("smooth_l1_loss", loss)(x, y, options.beta, options.beta / 2, 0.5 / options.beta);
  });
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, const ElementLossOptions& options) {
  return element_loss("binary_cross_entropy", input, target, options, binary_losses);
}

Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const ElementLossOptions& options) {
  constexpr const char* name = "binary_cross_entropy_with_logits";
  const auto loss = [](Input x, Input y, Input positive) {
    const Element tail = log1p(exp(-abs(x)));
    return (1 - y) * (maximum(x, 0) + tail) + positive * y * (maximum(-x, 0) + tail);
  };
  const Operand positive = options.pos_weight.defined() ? Operand(options.pos_weight) : 1;
  return element_loss(name, input, target, options,
                      [&](const Tensor& x, const Tensor& y) { return formula(name, loss)(x, y, positive); });
}

Tensor kl_div(const Tensor& input, const Tensor& target, const ElementLossOptions& options) {
  const auto of_logarithms = [](Input x, Input y) { return exp(y) * (y - x); };
  const auto of_probabilities = [](Input x, Input y) { return y * (log(where(y == 0, 1, y)) - x); };
  return element_loss(
      "kl_div", input, target, options,
      options.log_target ? formula("kl_div", of_logarithms) : formula("kl_div", of_probabilities));
}

}  // namespace wick::nn
