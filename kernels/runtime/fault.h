#pragma once

#include <cstdint>

#include <wick/kernels/runtime/device.h>

namespace wick {

/// How a kernel reports bad data, since it can't throw. The kind and the offending value share one word,
/// so that racing threads can't mix two reports. It is zero until a kernel sets it, and then stays set
/// until the host has thrown it.
using FaultWord = int64_t;

enum class Fault : uint8_t {
  none,
  bad_label,           ///< The value is the label, and the limit the number of classes.
  single_batch_value,  ///< BatchNorm met one value per channel across all ranks.
  bad_index,           ///< The value is the index, and the limit the size of its dimension.
  bad_probability,     ///< The value is how many of binary_cross_entropy's lie outside [0, 1].
  // Three ways in which a mean over a count that depends on the data can't be made right for a split step.
  mixed_counts,
  unknown_counts,
  learned_factor,
  bad_weights,  ///< multinomial can't draw from a row.
  bad_length,   ///< The value is how many of a recurrent layer's lengths are out of range.
};

/// Packs a report. The value is clamped to 32 bits, and the limit cut to 24.
constexpr FaultWord make_fault(Fault kind, int64_t value = 0, int64_t limit = 0) {
  const int64_t clamped = value < INT32_MIN ? INT32_MIN : (value > INT32_MAX ? INT32_MAX : value);
  return clamped * (int64_t{1} << 32) | (limit & 0xffffff) << 8 | static_cast<int64_t>(kind);
}

/// The thread's word for a device. A GPU's is in pinned memory, so the host reads it without a copy.
FaultWord* fault_word(Device device);

/// If the word is set, clears it and throws an Error that describes the fault. It doesn't wait for the GPU.
void throw_if_faulted(Device device);

}  // namespace wick
