#pragma once

#include <concepts>
#include <memory>
#include <typeinfo>

#include <wick/layers/module.h>

namespace wick::nn {

struct InferenceOptions {
  /// False saves the memory of a copy. The model's tensors must then stay as and where they are.
  bool copy_weights = true;
  /// On a GPU, whether to replay a graph for an input of a shape that the thread has given before.
  bool graphs = true;
};

/// A model that only predicts. Any number of threads may call it, and its copies, at once.
///
/// It keeps a frozen graph for each of the latest 64 shapes. Besides its copy of the weights it holds their
/// packed forms, which are four times as large for Winograd's convolutions. On a GPU, a thread captures its
/// third call with one shape, and keeps eight such CUDA graphs.
class InferenceModel {
 public:
  /// What the model gave in evaluation mode when it was frozen, without gradients. It heeds Autocast.
  Tensor operator()(const Tensor& input) const;

 private:
  friend InferenceModel optimize_for_inference(std::shared_ptr<Module> model,
                                               const InferenceOptions& options);
  struct State;
  explicit InferenceModel(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

/// Freezes a model on its device, and leaves it as it is: it may go on training, without effect on the
/// result. The second call with an input of one shape traces the model and freezes that graph.
///
/// A model that has hooks, that deep_copy() refuses or whose weights aren't copied is borrowed for those two
/// calls, and for every call if it can't be traced. No other thread may then use it, and its layers must
/// stay.
InferenceModel optimize_for_inference(std::shared_ptr<Module> model, const InferenceOptions& options = {});

template <std::derived_from<Module> Model>
InferenceModel optimize_for_inference(const Model& model, const InferenceOptions& options = {}) {
  static_assert(std::copy_constructible<Model>, "pass this model as a std::shared_ptr");
  if (typeid(model) != typeid(Model))
    throw Error("optimize_for_inference: pass a model under its own type, or as a std::shared_ptr");
  return optimize_for_inference(std::make_shared<Model>(model), options);
}

}  // namespace wick::nn
