#pragma once

#include <string_view>

namespace cudasim {

/// What the stand-in for NVRTC gives as a cubin is this mark, and then the source up to a null character.
constexpr std::string_view kCubinMark = "a simulated cubin of\n";

}  // namespace cudasim
