// An ONNX model as plain structs, which know nothing of protobuf.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <wick/core/tensor.h>
#include <wick/data/onnx/fields.h>

namespace wick::onnx {

/// ONNX's type for one of wick's.
constexpr ElementType element_type_of(DType dtype) {
  switch (dtype) {
    case DType::float32: return ElementType::float32;
    case DType::float16: return ElementType::float16;
    case DType::bfloat16: return ElementType::bfloat16;
    case DType::int64: return ElementType::int64;
    case DType::uint8: return ElementType::uint8;
    case DType::boolean: return ElementType::boolean;
  }
  __builtin_unreachable();
}

/// A tensor with its type in ONNX. The integer types that wick lacks are held as int64.
struct Value {
  Value() = default;
  Value(Tensor values)  // NOLINT(google-explicit-constructor)
      : tensor(std::move(values)),
        type(tensor.defined() ? element_type_of(tensor.dtype()) : ElementType::undefined) {}
  Value(Tensor values, ElementType own_type) : tensor(std::move(values)), type(own_type) {}

  Tensor tensor;
  ElementType type = ElementType::undefined;
};

struct Initializer {
  std::string name;
  Value value;
};

/// One size of an input or an output.
struct Dimension {
  int64_t size = -1;  ///< It is -1 for a free size.
  std::string name;   ///< A free size may have one. Sizes of one name are equal.
};

/// An input or an output of a graph.
struct ValueInfo {
  std::string name;
  ElementType type = ElementType::undefined;
  std::optional<std::vector<Dimension>> shape;  ///< It is absent if not even the rank is known.
};

struct NodeGraph;

struct Attribute {
  std::string name;
  /// The alternatives are in the order of AttributeType. The first stands for any type that wick doesn't
  /// read.
  std::variant<std::monostate, float, int64_t, std::string, Value, std::shared_ptr<const NodeGraph>,
               std::vector<float>, std::vector<int64_t>, std::vector<std::string>>
      value;
};

struct Node {
  std::string op_type;
  std::vector<std::string> inputs, outputs;  ///< An absent one has an empty name.
  std::vector<Attribute> attributes;
  std::string name;
  std::string domain;  ///< It is empty for ONNX's own operators.
};

/// A model's graph, or a branch or a loop's body in it. Each node comes after those whose outputs it reads.
struct NodeGraph {
  std::string name;
  std::vector<ValueInfo> inputs, outputs;
  std::vector<Initializer> initializers;
  std::vector<Node> nodes;
};

struct Model {
  int64_t ir_version = 0;
  int64_t opset = 0;  ///< The version of ONNX's own operators.
  std::string producer_name, producer_version;
  std::map<std::string, std::string> metadata;
  NodeGraph graph;
};

}  // namespace wick::onnx
