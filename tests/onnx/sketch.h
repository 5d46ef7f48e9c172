// Making ONNX models in a test, node by node.
#pragma once

#include <string>
#include <vector>

#include <wick/data/onnx/load.h>

namespace wick::test {

using Names = std::vector<std::string>;

struct Sketch {
  /// A size of -1 is free.
  std::string input(const Shape& shape, onnx::ElementType type = onnx::ElementType::float32) {
    std::vector<onnx::Dimension> dims;
    for (const int64_t size : shape) dims.push_back({size, size < 0 ? "batch" : ""});
    return graph.inputs.emplace_back(onnx::ValueInfo{new_name(), type, dims}).name;
  }
  std::string stored(const onnx::Value& value) {
    return graph.initializers.emplace_back(onnx::Initializer{new_name(), value}).name;
  }
  std::string number(double value, DType dtype = DType::float32) {
    return stored(Tensor::full({}, value, {dtype}));
  }
  std::string list(const std::vector<double>& values) {
    return stored(Tensor::from(values, {std::ssize(values)}, {DType::int64}));
  }

  /// Adds a node, and returns the name of its first output. The others add a quote each.
  std::string operator()(const std::string& op, const Names& inputs,
                         const std::vector<onnx::Attribute>& attributes = {}, size_t outputs = 1) {
    Names names{new_name()};
    while (names.size() < outputs) names.push_back(names.back() + "'");
    return graph.nodes.emplace_back(onnx::Node{op, inputs, names, attributes}).outputs[0];
  }

  Sketch& output(const std::string& name, onnx::ElementType type = onnx::ElementType::float32) {
    graph.outputs.push_back({name, type});
    return *this;
  }

  onnx::Attribute as_attribute(const std::string& name) const {
    return {name, std::make_shared<const onnx::NodeGraph>(graph)};
  }
  Graph load(int64_t opset = 17) const {
    return onnx::make_graph({.opset = opset, .graph = graph}, "sketch");
  }

  /// Names differ between sketches too, so that a body can read the values around it.
  static std::string new_name() {
    static int count = 0;
    return "v" + std::to_string(count++);
  }

  onnx::NodeGraph graph;
};

}  // namespace wick::test
