// What follows from how a program's values are used.
#pragma once

#include <wick/data/onnx/loading/program.h>

namespace wick::onnx {

/// Marks the values that the host computes: sizes, single numbers, the constants that operators read as
/// lists, and what follows from those alone. Of the other initializers, it gives the weights a gradient, and
/// lays out the images' filters as their kernels read them.
void find_known_and_trained(Program& program, size_t initializers);

/// Does that for all filters. Only a frozen graph's may be laid out so, if they don't have four dimensions.
void arrange_all_filters(Program& program);

/// Drops the steps whose results nothing reads, and notes where each value is read last.
void plan_releases(Block& block);

}  // namespace wick::onnx
