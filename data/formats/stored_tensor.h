#pragma once

// What the formats of weights files share.

#include <array>
#include <set>
#include <string>
#include <string_view>

#include <wick/core/tensor.h>

namespace wick::data {

/// A type of element that a file may hold.
struct StoredType {
  const char* name;     ///< In safetensors.
  const char* storage;  ///< The class in PyTorch's files, if it has one.
  int64_t bytes;
  DType dtype;  ///< What it is read as.
  /// Copies dense elements, which needn't be aligned.
  Tensor (*to_tensor)(const char* elements, const Shape& shape);
};

extern const std::array<StoredType, 12> kStoredTypes;

/// The type that a dtype is saved as.
const StoredType& stored_type(DType dtype);

/// The type of a name in kStoredTypes, which must be one.
const StoredType& stored_type_named(std::string_view name);

/// The number of elements. Throws, naming the file and the tensor, if no tensor can have this shape.
int64_t count_stored(const std::string& path, std::string_view name, const Shape& shape);

/// Throws unless all tensors are defined, and their names differ from each other and from those `taken`.
void check_savable(const std::string& path, const NamedTensors& tensors, std::set<std::string> taken = {});

}  // namespace wick::data
