// The CPU's passes for samples of one pixel, which mustn't be empty.
#pragma once

#include <wick/kernels/group_norm/group_norm.h>

namespace wick::kernels {

void normalize_rows(const GroupNorm& given);

/// Cuts the samples into blocks. If the parameters' gradients are wanted, each block adds its terms of the
/// bias's and of the weight's to its own [2, channels] of the totals.
void differentiate_rows(const GroupNormGradient& given, int64_t blocks, double* totals);

}  // namespace wick::kernels
