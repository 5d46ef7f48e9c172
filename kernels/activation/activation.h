#pragma once

#include <cstdint>

namespace wick {

/// An activation that a fused kernel can apply on the way. `gelu` is the exact one, with erf.
enum class Activation : uint8_t { none, relu, relu6, gelu };

}  // namespace wick
