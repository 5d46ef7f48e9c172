#pragma once

#include <optional>

#include <wick/core/graph/record.h>
#include <wick/core/ops/functional.h>

namespace wick::ops {

struct NormTerms;

/// max_pool(after(normalize(before(input + input_bias)) × weight + bias + residual))
struct BatchNorm {
  enum Input : uint8_t { kInput, kInputBias, kWeight, kBias, kResidual, kRunningMean, kRunningVar, kBatches };

  static constexpr const char* name = "batch_norm";
  bool training;
  double momentum, eps;
  std::shared_ptr<Ranks> ranks;  ///< Null unless the statistics span several.
  Activation before, after;
  double negative_slope;
  std::optional<nn::Epilogue::MaxPool> pool;
  /// Whether it stands for several operations. Those might have kept other tensors for backward than it does.
  bool is_fused = false;

  std::shared_ptr<NormTerms> terms;  ///< What compute() leaves for the derivative.

  void list(Attributes& attributes);
  Tensor describe(const Tensors& inputs) const;
  bool changes(size_t input) const { return training && input >= kRunningMean; }
  bool may_wait(const Record& record) const;
  void compute(const Record& record);
  autograd::Backward derivative(const Record& record) const;

  /// Whether its kernels could apply this pool as well. Only a GPU's can.
  bool can_pool(const Tensors& inputs, const nn::Epilogue::MaxPool& max_pool) const;
};

}  // namespace wick::ops
