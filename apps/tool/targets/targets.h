#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <wick/core/tensor.h>
#include <wick/data/folders/survey.h>

namespace wick::tool {

/// What a model should give for each picture of a folder, where that is no class.
struct Targets {
  data::FolderSurvey survey;  ///< The pictures that have a target, all of data::kNoClass.
  /// A picture's target: float32 [outputs], or a mask of uint8 [H, W]. Any thread may call it.
  std::function<Tensor(const std::string& picture)> of;
  /// Goes on from `before` with a picture's target, without reading a file.
  std::function<uint32_t(const std::string& picture, uint32_t before)> checksum;
  std::string found;  ///< A sentence on what the outputs are.
};

/// A mask's value for the pixels that have no class.
inline constexpr int kIgnoredPixel = 255;

}  // namespace wick::tool
