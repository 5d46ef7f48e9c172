// The operators that work along axes: reductions, running sums, softmax, and the losses.
#include <cmath>

#include <wick/core/ops/functional.h>
#include <wick/core/shape.h>
#include <wick/data/onnx/operators/table.h>
#include <wick/data/onnx/operators/types.h>
#include <wick/kernels/runtime/check.h>

namespace wick::onnx {
namespace {

/// What a node reduces, and along which axes.
struct Reduced {
  explicit Reduced(const Call& c)
      : x(c[0]),
        axes(wrap_axes(c.list("axes", 1), x.dim())),
        keeps(c.get_flag("keepdims", true)),
        type(c.type()) {
    // To reduce along no axis is to reduce along a new one.
    if (axes.empty() && (x.dim() == 0 || c.get_flag("noop_with_empty_axes"))) {
      axes = {x.dim()};
      x = x.unsqueeze(-1);
      keeps = false;
    }
    if (axes.empty()) axes = every_axis(x.dim());
    for (const int axis : axes) count *= x.size(axis);
  }

  Tensor sum(const Tensor& terms) const { return terms.sum(axes, keeps); }

  Tensor mean() const {
    if (!is_floating(x.dtype()))
      return divide_integers(sum(x), filled({}, count, {DType::int64, x.device()})).quotient;
    // A pool reads whole pixels, and leaves the channels last.
    const bool pools =
        x.dim() == 4 && axes.size() == 2 && axes[0] + axes[1] == 5 && x.strides()[1] == 1 && x.numel() > 0;
    if (!pools) return x.mean(axes, keeps);
    return keeps ? nn::adaptive_avg_pool2d(x, 1) : nn::adaptive_avg_pool2d(x, 1).flatten(1);
  }

  /// That of no elements is the type's other end.
  Tensor extreme(bool largest) const {
    if (count > 0) return largest ? x.amax(axes, keeps) : x.amin(axes, keeps);
    const TypeTraits& traits = traits_of(type);
    const Operand end = is_floating(x.dtype()) ? Operand(largest ? -INFINITY : INFINITY)
                                               : Operand(largest ? traits.least : traits.most);
    return filled(sum(x).shape(), end, {x.dtype(), x.device()});
  }

  Tensor x;
  std::vector<int> axes;
  bool keeps;
  ElementType type;
  int64_t count = 1;
};

template <class Function>
Operator reduction(std::string_view name, Function /*stateless*/) {
  return {name, "th", "axes keepdims noop_with_empty_axes", [](Call& c) {
            const Reduced reduced(c);
            const Tensor result = Function()(reduced);
            return is_floating(reduced.x.dtype()) ? result : cast(result, reduced.type);
          }};
}

Tensor place_of_extreme(Call& c, bool largest) {
  c.types = {ElementType::int64};
  const int axis = c.get_axis(0);
  const bool takes_last = c.get_flag("select_last_index");
  const bool keeps = c.get_flag("keepdims", true);
  const Tensor x = takes_last ? c[0].flip(axis) : c[0];
  const Tensor places = largest ? x.argmax(axis, keeps) : x.argmin(axis, keeps);
  return takes_last ? x.size(axis) - 1 - places : places;
}

Tensor running_total(const Call& c, bool multiplies) {
  const int axis = wrap_axis(c.at(1).read_int(), c.at(0).tensor.dim());
  const bool reverses = c.get_flag("reverse");
  Tensor x = reverses ? c[0].flip(axis) : c[0];
  if (c.get_flag("exclusive") && x.numel() > 0)
    x = cat({Tensor::zeros_like(x.slice(axis, 0, 1)) + (multiplies ? 1 : 0), x.slice(axis, 0, -1)}, axis);
  x = multiplies ? x.cumprod(axis) : x.cumsum(axis);
  if (!is_floating(x.dtype())) x = cast(x, c.type());
  return reverses ? x.flip(axis) : x;
}

/// Before opset 13, these operators take all dimensions from their axis on as one.
Tensor along_axis(const Call& c, Tensor (*function)(const Tensor&, std::optional<int>)) {
  const int axis = c.get_axis(c.opset < 13 ? 1 : -1);
  if (c.opset >= 13 || axis == c.at(0).tensor.dim() - 1) return function(c[0], axis);
  return function(c[0].flatten(axis), axis).reshape(c.at(0).tensor.shape());
}

Tensor hard_maximum(const Tensor& x, std::optional<int> axis) {
  return x.argmax(*axis, true).eq(places_along(x.size(*axis), *axis, x.dim(), x.device())).to(x.dtype());
}

Tensor negative_log_likelihood(const Call& c, const Tensor& log_probabilities) {
  const std::string_view reduction = c.get_choice("reduction", {"mean", "sum", "none"});
  const nn::LossOptions options{
      .reduction = reduction == "mean" ? nn::Reduction::mean
                                       : (reduction == "sum" ? nn::Reduction::sum : nn::Reduction::none),
      .ignore_index = c.get_int("ignore_index", nn::kIgnoreNothing),
      .weight = c.optional(2)};
  return nn::nll_loss(log_probabilities, c[1], options).to(log_probabilities.dtype());
}

Tensors softmax_cross_entropy(Call& c) {
  const Tensor log_probabilities = nn::log_softmax(c[0], 1);
  return {negative_log_likelihood(c, log_probabilities), log_probabilities};
}

}  // namespace

Operators reduction_operators() {
  return {
      reduction("ReduceSum", [](const Reduced& r) { return r.sum(r.x); }),
      reduction("ReduceSumSquare", [](const Reduced& r) { return r.sum(r.x.square()); }),
      reduction("ReduceMean", [](const Reduced& r) { return r.mean(); }),
      reduction("ReduceProd", [](const Reduced& r) { return r.x.prod(r.axes, r.keeps); }),
      reduction("ReduceMax", [](const Reduced& r) { return r.extreme(true); }),
      reduction("ReduceMin", [](const Reduced& r) { return r.extreme(false); }),
      reduction("ReduceL1", [](const Reduced& r) { return r.sum(r.x.abs()); }),
      reduction("ReduceL2",
                [](const Reduced& r) {
                  return is_floating(r.x.dtype()) ? r.x.norm(r.axes, r.keeps) : r.sum(r.x.square()).sqrt();
                }),
      reduction("ReduceLogSum", [](const Reduced& r) { return r.sum(r.x).log(); }),
      reduction("ReduceLogSumExp", [](const Reduced& r) { return r.x.logsumexp(r.axes, r.keeps); }),
      {"ArgMax", "t", "axis keepdims select_last_index", [](Call& c) { return place_of_extreme(c, true); }},
      {"ArgMin", "t", "axis keepdims select_last_index", [](Call& c) { return place_of_extreme(c, false); }},
      {"CumSum", "th", "exclusive reverse", [](Call& c) { return running_total(c, false); }},
      {"CumProd", "th", "exclusive reverse", [](Call& c) { return running_total(c, true); }},
      {"Softmax", "t", "axis", [](Call& c) { return along_axis(c, nn::softmax); }},
      {"LogSoftmax", "t", "axis", [](Call& c) { return along_axis(c, nn::log_softmax); }},
      {"Hardmax", "t", "axis", [](Call& c) { return along_axis(c, hard_maximum); }},
      {"NegativeLogLikelihoodLoss", "tts", "ignore_index reduction",
       [](Call& c) { return negative_log_likelihood(c, c[0]); }},
      {"SoftmaxCrossEntropyLoss", "tts", "ignore_index reduction", softmax_cross_entropy},
  };
}

}  // namespace wick::onnx
