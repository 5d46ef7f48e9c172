#pragma once

// A frozen model from any source, for the C interface and for Python.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <wick/apps/trainer/store/weights.h>

namespace wick::trainer {

/// Threads may share one. A call that doesn't suit the model throws std::invalid_argument.
class Predictor {
 public:
  Predictor(const Weights& weights, Device device);

  Device device() const { return device_; }
  /// One of wick's own networks has an "input" of framed and normalized pictures, and an "output" of logits.
  const std::vector<GraphPort>& inputs() const { return inputs_; }
  const std::vector<GraphPort>& outputs() const { return outputs_; }
  /// Takes the inputs in their order, in their dtypes and on the device.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const;

  /// A graph doesn't if it has no card, or if its input isn't pictures. The two that follow then throw.
  bool takes_pictures() const { return pretrained_.has_value(); }
  const Pretrained& pictures() const;
  /// The logits for pictures of any sizes. Several threads may call `read` at once.
  Tensor logits(const std::function<data::Image(int64_t index)>& read, int64_t count = 1) const;

 private:
  void use_network(const TrainedNetwork& trained, const ModelCard& card);

  Device device_;
  std::optional<Pretrained> pretrained_;
  std::string why_no_pictures_;
  std::function<Tensor(const Tensor&)> network_;  ///< Of pictures.
  std::optional<Graph> graph_;                    ///< An ONNX file's.
  std::vector<GraphPort> inputs_, outputs_;
};

/// Throws std::invalid_argument unless the name is "cpu" or "cuda".
Device device_named(const std::string& name);

/// Throws std::invalid_argument unless the input may have this shape.
void check_shape_for(const GraphPort& input, const Shape& shape);

/// An array in an input's dtype, where `type` is NumPy's name for what the user gave. NumPy's defaults are
/// float64 and int64, so whatever keeps its meaning is converted.
Tensor converted_for(const GraphPort& input, const Tensor& given, const std::string& type);

}  // namespace wick::trainer
