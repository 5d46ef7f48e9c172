#pragma once

#include <map>
#include <string>

#include <wick/data/folders/survey.h>

namespace wick::tool {

/// The pictures of a folder that have masks, going by their names alone.
struct MaskPairs {
  /// `mask_folder` may be empty, and the masks are then looked for among the folder's files.
  MaskPairs(const std::string& folder, const std::string& mask_folder);

  /// The pictures in the splits that their folders give them, with notes on the files that have no partner.
  data::FolderSurvey survey() const;

  std::string root;
  std::map<std::string, std::string> masks;  ///< By their pictures.
  data::Names lone_pictures, lone_masks;
};

/// Whether a folder's names leave no doubt that it holds pictures and their masks, and not classes.
bool looks_like_masks(const std::string& folder);

}  // namespace wick::tool
