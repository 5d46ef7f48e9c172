// What the host and a compiled Map agree on.
#pragma once

#include <cstdint>

#include <wick/kernels/elementwise/elementwise.h>
#include <wick/kernels/loops/divisor.h>

namespace wick::kernels {

/// Where an operand has a pack of elements that are neighbours in the indexer's order.
enum class PackAccess : uint8_t {
  number,     ///< It has no memory.
  flat,       ///< They move at once, and an element's offset is its number in that order.
  along_row,  ///< They move at once, from an offset that the strides give.
  repeated,   ///< They are all one element.
  scattered,  ///< Each has an offset of its own.
};

/// All that may change without a new compilation. Offsets have 32 bits.
struct CompiledMapArguments {
  struct Operand {
    void* data;
    float number;
    uint32_t strides[kMaxDims];
  };

  uint32_t count;
  Divisor<uint32_t> sizes[kMaxDims];
  /// If the compiler knew these, it would work out functions of them itself, and not round as a GPU does.
  float constants[Program::kMaxConstants];
  Operand operands[Program::kMaxOperands];
};

}  // namespace wick::kernels
