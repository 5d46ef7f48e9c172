#pragma once

// The one place that decides what an image folder holds.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <wick/data/folders/tree.h>
#include <wick/data/images/folder.h>

namespace wick::data {

/// A folder that can be read in two ways. The message names the flags that choose.
class AmbiguousFolder : public Error {
 public:
  using Error::Error;
};

struct PictureTable;

/// The only class of pictures whose labels are something else, such as numbers or masks.
inline constexpr const char* kNoClass = "";

struct LabelledPictures {
  std::string root;         ///< They all lie in this folder or below it.
  std::string description;  ///< Such as "the class folders in photos/train".
  std::map<std::string, Names> by_class;
  bool from_table = false;
  /// Only from survey_table_rows(): the table's rows that name a picture, and the numbers of each picture's.
  std::shared_ptr<const PictureTable> table = {};
  std::map<std::string, std::vector<size_t>> rows = {};

  /// Sorted as torchvision sorts folders. A table's labels go by their values if they are all numbers.
  Names classes() const;
  Names all_paths() const;
};

struct FolderSurvey {
  LabelledPictures train;
  std::optional<LabelledPictures> test;  ///< Without one, a share of the training pictures is tested.
  /// A second held-out set beside the test set, by which a run chooses its best epoch.
  std::optional<LabelledPictures> validation;
  Names notes;  ///< A sentence on each thing that was passed over, or that looks wrong.
};

/// Reads names and tables, but no picture.
FolderSurvey survey_folder(const std::string& folder, const FolderOptions& options);

/// Finds tables and splits in the same way, but leaves the cells for the caller to read. All pictures are of
/// kNoClass. Throws if no table names them.
FolderSurvey survey_table_rows(const std::string& folder, const FolderOptions& options);

}  // namespace wick::data
