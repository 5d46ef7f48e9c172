#pragma once

#include <cstdint>

namespace wick::detail {

/// The steps of which element-wise formulas are made. `input` appears only in expressions, never in programs.
enum class Op : uint8_t {
  input,
  constant,
  copy,
  add,
  subtract,
  multiply,
  divide,
  pow,
  maximum,
  minimum,
  equal,
  less,
  less_equal,
  where,
  abs,
  sign,
  exp,
  log,
  sqrt,
  tanh,
  sigmoid,
  erf,
  log1p,
  expm1,
  sin,
  cos,
  floor,
  round,
  relu,
  to_float16,  ///< These two round as storing in that dtype would.
  to_bfloat16,
};

}  // namespace wick::detail
