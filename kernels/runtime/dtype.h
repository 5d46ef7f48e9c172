#pragma once

#include <cstddef>
#include <cstdint>

namespace wick {

/// The type of a tensor's elements.
enum class DType : uint8_t { float32, float16, bfloat16, int64, uint8 };

/// An element's size in bytes.
constexpr size_t size_of(DType dtype) {
  constexpr size_t sizes[] = {4, 2, 2, 8, 1};
  return sizes[static_cast<size_t>(dtype)];
}

constexpr bool is_floating(DType dtype) { return dtype != DType::int64 && dtype != DType::uint8; }

/// PyTorch's name for the type, such as "float32".
constexpr const char* to_string(DType dtype) {
  constexpr const char* names[] = {"float32", "float16", "bfloat16", "int64", "uint8"};
  return names[static_cast<size_t>(dtype)];
}

}  // namespace wick
