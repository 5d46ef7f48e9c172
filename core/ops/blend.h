#pragma once

#include <wick/core/tensor.h>

namespace wick {

/// For a float32 source [outer, sources, inner], gives [outer, outputs, inner]: each row is a weighted sum of
/// the source's. The int64 places and the weights are [outer or 1, taps, outputs]. A negative place is left
/// out.
Tensor blend(const char* name, const Tensor& source, const Tensor& places, const Tensor& weights);

}  // namespace wick
