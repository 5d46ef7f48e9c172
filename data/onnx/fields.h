// The numbers that onnx.proto gives to the fields of its messages, for those that wick reads or writes.
#pragma once

#include <cstdint>

namespace wick::onnx {

// NOLINTBEGIN(performance-enum-size): protozero wants tags of 32 bits.
enum class ModelField : uint32_t {
  ir_version = 1,
  producer_name = 2,
  producer_version = 3,
  graph = 7,
  opset_import = 8,
  metadata_props = 14,
  functions = 25,
};

enum class OpsetField : uint32_t { domain = 1, version = 2 };

/// Of a key and its value, in a model's metadata or a tensor's external data.
enum class EntryField : uint32_t { key = 1, value = 2 };

enum class GraphField : uint32_t {
  node = 1,
  name = 2,
  initializer = 5,
  input = 11,
  output = 12,
  sparse_initializer = 15,
};

enum class NodeField : uint32_t { input = 1, output = 2, name = 3, op_type = 4, attribute = 5, domain = 7 };

enum class AttributeField : uint32_t {
  name = 1,
  f = 2,
  i = 3,
  s = 4,
  t = 5,
  g = 6,
  floats = 7,
  ints = 8,
  strings = 9,
  type = 20,
};

/// What an attribute's field `type` holds.
enum class AttributeType : int32_t { f = 1, i = 2, s = 3, t = 4, g = 5, floats = 6, ints = 7, strings = 8 };

enum class ValueInfoField : uint32_t { name = 1, type = 2 };
enum class TypeField : uint32_t { tensor_type = 1 };
enum class TensorTypeField : uint32_t { elem_type = 1, shape = 2 };
enum class ShapeField : uint32_t { dim = 1 };
enum class DimensionField : uint32_t { dim_value = 1, dim_param = 2 };

enum class TensorField : uint32_t {
  dims = 1,
  data_type = 2,
  segment = 3,
  float_data = 4,
  int32_data = 5,
  int64_data = 7,
  name = 8,
  raw_data = 9,
  double_data = 10,
  uint64_data = 11,
  external_data = 13,
  data_location = 14,  ///< It is 1 for external data.
};

/// ONNX's types of elements. A file may hold other numbers, for types that wick doesn't know.
enum class ElementType : int32_t {
  undefined = 0,
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  string = 8,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  bfloat16 = 16,
};
// NOLINTEND(performance-enum-size)

}  // namespace wick::onnx
