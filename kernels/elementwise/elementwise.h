#pragma once

#include <cstdint>

#include <wick/kernels/elementwise/walk.h>
#include <wick/kernels/runtime/dtype.h>

namespace wick {
class Stream;
}

namespace wick::kernels {

/// Copies and converts. The input is the walk's left operand, and doesn't overlap the output.
struct Copy {
  static constexpr const char* name = "copy";
  Walk walk;
  DType from, to;
  const void* input;
  void* output;

  void cpu() const;
  void cuda(const Stream& stream) const;
};

/// What Map computes. Those from `left` on ignore the right operand; `divide` and those from `sign` on are
/// for floating dtypes.
enum class Formula : uint8_t { add, subtract, multiply, divide, equal, left, abs, sign, exp, log, sqrt };

/// Elements in memory or, where there is no pointer, a constant.
struct Operand {
  const void* data = nullptr;
  float real = 0;     ///< The constant for a floating dtype.
  int64_t whole = 0;  ///< The constant for an integer one.
};

/// output = formula(left, right), all of one dtype. The output may be either operand.
struct Map {
  static constexpr const char* name = "map";
  Walk walk;
  DType dtype;
  Formula formula;
  Operand left, right;
  void* output;

  void cpu() const;
  void cuda(const Stream& stream) const;
};

}  // namespace wick::kernels
