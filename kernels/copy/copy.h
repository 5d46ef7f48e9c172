#pragma once

#include <algorithm>
#include <cstdint>

#include <wick/kernels/loops/strided_indexer.h>
#include <wick/kernels/runtime/dtype.h>

namespace wick {
class Stream;
}

namespace wick::kernels {

/// Copies and converts. Within one dtype it keeps every bit. The input doesn't overlap the output, and its
/// strides may be negative.
struct Copy {
  static constexpr const char* name = "copy";
  using Indexer = StridedIndexer<2>;
  static constexpr int kOutput = 0, kInput = 1;  ///< Their numbers in the indexer.

  Indexer indexer;
  DType from, to;
  const void* input;
  void* output;

  /// Whether the output is dense along the rows and the input across them, as in Flatten.
  bool transposes() const {
    return from == to && indexer.dims > 1 && indexer.strides[kOutput][0] == 1 &&
           indexer.strides[kInput][1] == 1 && std::ranges::min(indexer.strides[kInput]) >= 0;
  }

  void cpu() const;
  void cuda(const Stream& stream) const;
};

/// Queues a copy that transposes(), unless its rows are too short for that to pay. Returns whether it did.
bool launch_transpose(const Copy& copy, const Stream& stream);

}  // namespace wick::kernels
