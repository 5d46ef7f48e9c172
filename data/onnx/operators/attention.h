#pragma once

#include <cstdint>

namespace wick::onnx {

/// The inputs of "wick.Attention", which stands for attention that an exporter has spelled out. All but the
/// first three may be absent.
enum AttentionPart : uint8_t {
  kQuery,
  kTransposedKey,
  kValue,
  kQueryFactor,
  kKeyFactor,
  kFactor,  ///< Of the scores, as is the divisor.
  kDivisor,
  kIsSeen,  ///< Where it doesn't hold, or where the next does, the score is replaced.
  kIsHidden,
  kHiddenScore,
  kInPlaceOfNan,  ///< The weight of a query that sees no key.
  kMask,          ///< These two are added to the scores.
  kSecondMask,
};

}  // namespace wick::onnx
