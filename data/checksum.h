#pragma once

#include <cstdint>
#include <string_view>

#include <wick/core/tensor.h>

namespace wick::data {

// CRC-32s, which notice damage but not tampering. Each goes on from `before`, so that they can be chained.

uint32_t checksum(std::string_view bytes, uint32_t before = 0);

/// Covers the dtype, the shape and the values in logical order, whatever the strides and the device.
uint32_t checksum(const Tensor& tensor, uint32_t before = 0);

/// Covers the names and their order too.
uint32_t checksum(const NamedTensors& tensors, uint32_t before = 0);

}  // namespace wick::data
