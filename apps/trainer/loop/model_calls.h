#pragma once

#include <optional>
#include <vector>

#include <wick/apps/trainer/loop/run.h>
#include <wick/core/graph/graph.h>
#include <wick/layers/module_state.h>

namespace wick::trainer {

/// Learns how a task calls the recipe's model, so that the model can be traced whatever its forward() takes.
class ModelCalls {
 public:
  /// It sees the model's calls on this thread for as long as the result lives.
  [[nodiscard]] nn::detail::CallWatch watch(const nn::Module& model);

  /// The graph of the first call in evaluation mode, or else of the first of all. Its batch is free, and so
  /// are the sizes that have varied between calls, if they can be. Throws if it can't be traced.
  Graph trace(nn::Module& model, const Run& run) const;

 private:
  void see(const nn::detail::Call& call, bool is_training);
  std::vector<FreeSize> varied_sizes() const;

  std::optional<nn::detail::Call> call_;
  bool is_of_training_ = false;
  std::vector<std::vector<Shape>> shapes_;  ///< Of the inputs of some calls that differ.
  int64_t count_ = 0;
  /// A tensor with a later storage was made after the model had set itself up in its first call.
  uint64_t first_late_storage_ = UINT64_MAX;
};

/// The graph of a model's function of some tensors, whose inputs and outputs are called `input` and `output`,
/// with numbers if there are several.
Graph trace_model(const nn::Module& model, const TensorFunction& function,
                  const std::vector<Tensor>& examples, std::vector<FreeSize> free_sizes = {});

}  // namespace wick::trainer
