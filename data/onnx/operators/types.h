// ONNX's types of elements, and exact arithmetic for the integer ones.
#pragma once

#include <string>
#include <string_view>

#include <wick/data/onnx/model.h>

namespace wick::onnx {

struct TypeTraits {
  ElementType type;
  const char* name;         ///< NumPy's.
  const char* stored_name;  ///< That in data::kStoredTypes.
  DType dtype;              ///< What wick holds it as.
  int64_t least, most;      ///< Of integers and bool.
};

/// Null for a type that wick can't compute with.
const TypeTraits* find_type(ElementType type);
/// These two throw for such a type.
const TypeTraits& traits_of(ElementType type);
const TypeTraits& traits_named(std::string_view name);
/// The name of any type.
std::string name_of(ElementType type);

struct Division {
  Tensor quotient, remainder;
};
/// Divides int64 tensors exactly, as C does: the quotient is rounded toward zero.
Division divide_integers(const Tensor& dividend, const Tensor& divisor);
/// The same as Python does: the quotient is rounded down.
Division divide_rounding_down(const Tensor& dividend, const Tensor& divisor);
/// The remainder of that for one positive divisor.
Tensor modulo(const Tensor& dividend, int64_t divisor);

/// Converts to a type. Fractions are cut off, and an integer that doesn't fit wraps around.
Tensor cast(const Tensor& values, ElementType type);

}  // namespace wick::onnx
