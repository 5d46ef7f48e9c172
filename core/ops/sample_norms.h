#pragma once

#include <wick/core/graph/record.h>

namespace wick::ops {

/// Whether the second record is a LayerNorm of the first one's sum, and could add it up as it reads.
bool can_add_for_norm(const Record& addition, const Record& norm);

/// For a record whose only reader would convert its result to `dtype`. If it is a LayerNorm on a GPU, it
/// stores that dtype itself, and the reader's input `read` becomes the new result.
void round_norm_for_reader(Record& norm, Tensor& read, DType dtype);

}  // namespace wick::ops
