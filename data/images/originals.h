#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <wick/data/images/resize.h>

namespace wick::data {

/// Where a data set's pictures come from, when they have sizes of their own or don't fit in memory.
struct Originals {
  /// Called from several threads at once.
  std::function<Image(int64_t index)> read;
  Framing framing;
  /// Stands for the pixels, which would take too long to read.
  uint32_t checksum = 0;
  /// Each picture's file, if they have files.
  std::vector<std::string> paths;
};

}  // namespace wick::data
