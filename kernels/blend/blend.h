// Weighted sums of a few rows each, as interpolation and grid_sample take, and their two gradients.
#pragma once

#include <cstdint>

#include <wick/kernels/runtime/host_device.h>

namespace wick {
class Stream;
}

namespace wick::kernels {

/// Computes one of three dense float32 tensors from the other two, where
///
///     output[o, p, :] = the sum over the taps t of weights[o, t, p] × source[o, places[o, t, p], :]
///
/// For the source or the weights, it writes their gradient, and `output` holds the output's.
struct Blend {
  static constexpr const char* name = "blend";
  static constexpr int kMostTaps = 16;
  enum class Part : uint8_t { source, weights, output };

  Part written;
  int64_t outer, sources, outputs, inner;
  int taps;
  /// Whether the places and the weights are [1, taps, outputs], for all of `outer`. Their gradient never is.
  bool shares_taps;
  const int64_t* places;  ///< Each is below `sources`. A tap with a negative one is left out.
  float *source, *weights, *output;
  /// Only for a GPU that writes the source: each [taps, outputs] of the places in ascending order, and where
  /// each stood before.
  const int64_t *sorted = nullptr, *order = nullptr;

  /// Where the places and the weights of one of `outer` begin.
  WICK_HOST_DEVICE int64_t first_tap(int64_t item) const { return shares_taps ? 0 : item * taps * outputs; }

  void cpu() const;
  void cuda(const Stream& stream) const;
};

}  // namespace wick::kernels
