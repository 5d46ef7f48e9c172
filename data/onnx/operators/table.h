// ONNX's operators as functions of wick's operations.
#pragma once

#include <algorithm>
#include <string_view>
#include <variant>
#include <vector>

#include <wick/data/onnx/operators/call.h>

namespace wick::onnx {

struct Operator {
  /// How the results come about, besides from the inputs.
  enum Kind : uint8_t {
    plain,
    grows,   ///< They may be much larger than the inputs, so they are made on the host only if it reads them.
    random,  ///< They differ with each call.
  };

  /// The letter of an input, or 0 if there can't be that many.
  char role(size_t input) const {
    if (!inputs.ends_with('*')) return input < inputs.size() ? inputs[input] : '\0';
    return inputs[std::min(input, inputs.size() - 2)];
  }

  std::string_view name;
  /// A letter for each input, of which the last may be repeated if a star follows.
  ///
  ///     t  a tensor                       h  numbers that the host reads
  ///     w  a weight, even of one element  n  a tensor of which only the shape or the type matters
  ///     f  a convolution's filters        s  statistics or scales, which aren't trained
  std::string_view inputs;
  /// The names of those that it understands, with spaces between. A node with any other is refused.
  std::string_view attributes;
  std::variant<Tensor (*)(Call&), Tensors (*)(Call&)> function;
  Kind kind = plain;
};
using Operators = std::vector<Operator>;

/// Null if wick lacks it. A name that starts with "wick." is that of a pattern in loading/patterns.cpp.
const Operator* find_operator(std::string_view name);
/// All the others, by their names.
std::vector<const Operator*> standard_operators();

// Each file's share of the table.
Operators arithmetic_operators();
Operators attention_operators();
Operators control_operators();
Operators function_operators();
Operators index_operators();
Operators layer_operators();
Operators quantized_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resize_operators();
Operators shape_operators();
Operators window_operators();

}  // namespace wick::onnx
