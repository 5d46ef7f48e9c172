// One use of an operator: its inputs and attributes, as its function sees them.
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <wick/core/graph/record.h>
#include <wick/data/onnx/model.h>

namespace wick::onnx {

/// A value in a running graph.
struct Argument {
  /// Its elements, in logical order. Unless it is known, a trace can't read them, and a GPU is waited for.
  Shape read_ints() const;
  std::vector<double> read_floats() const;
  /// The same for its only element.
  int64_t read_int() const;
  double read_float() const;

  /// The tensor on a device.
  Tensor on(Device device) const;
  /// Whether it is known, and has one element.
  bool is_one_number() const { return is_known && tensor.numel() == 1; }
  /// That element.
  Operand number() const;

  Tensor tensor;  ///< Undefined if the value is absent.
  ElementType type = ElementType::undefined;
  /// Whether it follows from constants and sizes alone. Then it is on the CPU, and has values even in a
  /// trace.
  bool is_known = false;
};
using Arguments = std::vector<Argument>;

/// What a graph inside a node is to the node's operator.
struct Body {
  std::function<Arguments(Arguments)> run;
  std::span<const ValueInfo> outputs;
};

/// Whatever is missing or of another type than it is asked for as throws an Error.
struct Call {
  bool has(size_t input) const { return input < inputs.size() && inputs[input].tensor.defined(); }
  const Argument& at(size_t input) const;
  /// An input on the call's device.
  Tensor operator[](size_t input) const { return at(input).on(device); }
  /// The same, or an undefined tensor if it is absent.
  Tensor optional(size_t input) const { return has(input) ? (*this)[input] : Tensor(); }
  /// An input for arithmetic. A known scalar becomes a number, which costs no memory and no launch.
  Operand operand(size_t input) const;
  /// A list that older opsets have as an attribute, and newer ones as an input. Without either it is empty.
  Shape list(const char* attribute, size_t input) const;
  /// The type of an input.
  ElementType type(size_t input = 0) const { return at(input).type; }

  const Attribute* find(std::string_view name) const;
  int64_t get_int(const char* name, std::optional<int64_t> fallback = {}) const;
  bool get_flag(const char* name, bool fallback = false) const {
    return get_int(name, fallback ? 1 : 0) != 0;
  }
  double get_float(const char* name, double fallback) const;
  Shape get_ints(const char* name, const Shape& fallback = {}) const;
  std::string get_text(const char* name, const std::string& fallback = {}) const;
  /// The attribute's text, which must be one of the choices. The first is the default.
  std::string_view get_choice(const char* name, std::initializer_list<std::string_view> choices) const;
  /// The attribute `axis`, as a dimension of the first input.
  int get_axis(std::optional<int64_t> fallback = {}) const;

  /// For an operator that stands for several nodes: what those give when they run one by one.
  Tensor run_parts() const;

  Arguments inputs;
  std::span<const Attribute> attributes;
  size_t outputs;  ///< How many the node has.
  int64_t opset;
  Device device;
  std::vector<Body> bodies;  ///< Those in the attributes, in the order of the attributes' names.
  /// The function may give its results' types here. Otherwise one that is int64 has the first input's type,
  /// if that is held as int64 too.
  std::vector<ElementType> types;
};

/// Turns an axis, which may count from the end, into one of [0, dims).
int wrap_axis(int64_t axis, int dims);
/// The same for several, which must differ.
std::vector<int> wrap_axes(const Shape& axes, int dims);

/// 0, 1, and so on, for each dimension.
std::vector<int> every_axis(int dims);

/// A size from a file, which must lie from `least` to the limit of a tensor's elements.
int64_t checked_size(const char* what, int64_t size, int64_t least = 0);

/// The numbers from 0 to count - 1, along one of `dims` dimensions.
Tensor places_along(int64_t count, int dim, int dims, Device device);

/// A tensor of one number, which is exact even for a large integer.
Tensor filled(const Shape& shape, const Operand& number, const TensorOptions& options);

}  // namespace wick::onnx
