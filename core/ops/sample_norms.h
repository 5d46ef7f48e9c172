#pragma once

#include <wick/core/graph/record.h>

namespace wick::ops {

/// Whether the second record is a LayerNorm of the first one's sum, and could add it up as it reads.
bool can_add_for_norm(const Record& addition, const Record& norm);

}  // namespace wick::ops
