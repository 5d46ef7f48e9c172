#pragma once

#include <cstdint>
#include <string>

#include <wick/apps/tool/report/html.h>
#include <wick/data/images/image.h>

namespace wick::tool {

/// A small copy of a square picture, with a caption and the last part of the path that it came from.
Html draw_figure(data::Image image, const std::string& origin, const Html& caption);

/// The same without the picture.
Html draw_caption(const std::string& origin, const Html& caption);

/// How many of its worst pictures a run lists where none is shown.
inline constexpr int64_t kMistakesWithoutPictures = 24;

}  // namespace wick::tool
