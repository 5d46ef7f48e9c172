// What a model from a file may ask for. docs/reference/onnx.md states the same.
#pragma once

#include <algorithm>
#include <cstdint>

#include <wick/core/shape.h>
#include <wick/kernels/runtime/check.h>

namespace wick::onnx {

/// The last version of ONNX's operators that wick's were compared with.
inline constexpr int64_t kNewestOpset = 29;
/// Protobuf's own limit. Larger models have external data.
inline constexpr int64_t kMostFileBytes = (int64_t{1} << 31) - 1;
/// Of nodes, attributes, tensors and names together.
inline constexpr int64_t kMostFields = int64_t{1} << 22;
/// Of branches and loops inside each other.
inline constexpr int kMostNesting = 16;
/// Of any tensor, stored or computed.
inline constexpr int64_t kMostElements = int64_t{1} << 31;
/// Of a tensor that an operator reads as a list of numbers, such as a shape.
inline constexpr int64_t kMostListed = int64_t{1} << 20;
/// Of all loops together, in one run.
inline constexpr int64_t kMostTrips = 100'000;

/// The number of a shape's elements. Throws if they are too many, or would be without its empty dimensions.
inline int64_t count_within_limit(const Shape& shape) {
  check_shape(shape);
  int64_t count = 1;
  for (const int64_t size : shape) count *= std::max<int64_t>(size, 1);
  check(count <= kMostElements, "a tensor {} is past the limit of {} elements", shape, kMostElements);
  return count_elements(shape);
}

}  // namespace wick::onnx
