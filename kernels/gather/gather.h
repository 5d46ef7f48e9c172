// Picking elements by their indices along one dimension, and adding them back. Tensors may have any strides,
// and indices may be broadcast.
#pragma once

#include <wick/kernels/loops/strided_indexer.h>
#include <wick/kernels/runtime/dtype.h>
#include <wick/kernels/runtime/fault.h>

namespace wick {
class Stream;
}

namespace wick::kernels {

/// output[.., i, ..] = source[.., index[.., i, ..], ..]
struct Gather {
  static constexpr const char* name = "gather";
  enum Operand : uint8_t { kOutput, kIndex, kSource };

  DType dtype;
  /// Over the output. The source's stride along the chosen dimension is 0 here.
  StridedIndexer<3> indexer;
  int64_t size, stride;  ///< The source's, along that dimension.
  const int64_t* index;
  const void* source;
  void* output;
  FaultWord* fault;  ///< An index out of range is reported here, and gives 0.

  void cpu() const;
  void cuda(const Stream& stream) const;
};

/// Puts source[.., i, ..] at output[.., index[.., i, ..], ..], in the order of i. The CPU does just that. On
/// a GPU the indices are sorted, and each output finds its own terms; many are summed in chunks. So there are
/// no atomics, and results repeat bit for bit.
struct Scatter {
  static constexpr const char* name = "scatter";
  enum Operand : uint8_t { kOutput, kIndex, kSource, kPosition };
  enum class Kind : uint8_t {
    sum,        ///< Writes every output: the sum of its terms.
    add,        ///< Adds them to what is there. On the CPU, neither of these two takes 16 bits.
    overwrite,  ///< Writes only the outputs that have a term, with their last.
    /// Only on the CPU, the gradient of that: moves those outputs back to their last terms, and leaves zeros
    /// everywhere else in the source and there in the output.
    take_back
  };

  Kind kind;
  DType dtype;
  int64_t size, stride;            ///< The source's, along the chosen dimension.
  int64_t outputs, output_stride;  ///< The output's there.
  void *source, *output;
  FaultWord* fault;  ///< An index out of range is reported here, and left out.

  // For the CPU.
  StridedIndexer<3> lines = {};  ///< Over all other dimensions.
  const int64_t* index = nullptr;
  int64_t index_stride = 0;

  // For a GPU.
  /// Over the output. Along the chosen dimension only the output moves, and kPosition, whose offset is the
  /// place there.
  StridedIndexer<4> indexer = {};
  /// Each dense line of `size` indices in ascending order, and where each of them stood before.
  const int64_t *sorted = nullptr, *order = nullptr;

  void cpu() const;
  void cuda(const Stream& stream) const;
};

}  // namespace wick::kernels
