// The losses of torch.nn.functional, and their modules.
#pragma once

#include <utility>

#include <wick/core/ops/losses.h>

namespace wick::nn {

/// A loss with its options, as in `const nn::MSELoss criterion({.reduction = nn::Reduction::sum})`.
template <class Options, Tensor (*Function)(const Tensor&, const Tensor&, const Options&)>
struct Criterion {
  explicit Criterion(Options settings = {}) : options(std::move(settings)) {}
  Tensor operator()(const Tensor& input, const Tensor& target) const {
    return Function(input, target, options);
  }

  Options options;
};

using CrossEntropyLoss = Criterion<LossOptions, cross_entropy>;
using NLLLoss = Criterion<LossOptions, nll_loss>;
using MSELoss = Criterion<ElementLossOptions, mse_loss>;
using L1Loss = Criterion<ElementLossOptions, l1_loss>;
using SmoothL1Loss = Criterion<ElementLossOptions, smooth_l1_loss>;
using BCELoss = Criterion<ElementLossOptions, binary_cross_entropy>;
using BCEWithLogitsLoss = Criterion<ElementLossOptions, binary_cross_entropy_with_logits>;
using KLDivLoss = Criterion<ElementLossOptions, kl_div>;

}  // namespace wick::nn
