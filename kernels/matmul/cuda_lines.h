#pragma once

#include <cstdint>

#include <wick/kernels/runtime/dtype.h>

namespace wick {
class Stream;
}

namespace wick::kernels {

/// Matrices in a GPU's memory, as lines of neighbouring floating elements.
struct Lines {
  void* data;
  DType dtype;
  int64_t matrices, lines, length;
  int64_t pitch, spacing;  ///< The elements from one line to the next, and from one matrix to the next.
};

/// Fills `to` with the elements that `from` has at the same places, and with zeros where it has none. Both
/// have one dtype and number of matrices, and neither is empty.
void copy_lines(const Lines& from, const Lines& to, const Stream& stream);

}  // namespace wick::kernels
