#pragma once

// Image folders: a folder of pictures for each class, as torchvision's ImageFolder reads them, or pictures
// with a table of their labels.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <wick/data/images/framed.h>

namespace wick::data {

/// What gives the pictures in a folder their classes and their splits.
enum class FolderLayout : uint8_t {
  detect,   ///< Whatever the names and the tables show. Where two readings are possible, it throws.
  plain,    ///< Class folders, perhaps inside folders that are called just train/ and test/ or val/.
  classes,  ///< Each folder at the top is a class, whatever it is called and whatever it holds.
  splits,   ///< Those are splits, each with class folders. Others are passed over.
  inner,    ///< The folders that hold the same subfolders are pooled, and the subfolders are the classes.
};

struct LabelTable {
  std::string path;  ///< By default a table is looked for beside the pictures.
  /// Each is a heading, or a number from 1. They are needed only where the table leaves a doubt.
  std::string name_column, label_column;
};

struct FolderOptions {
  Framing framing;
  Decoding decoding;
  /// Without a test/ or val/ folder, this share of each class is the test set, chosen by the seed. Copies of
  /// a picture stay on one side.
  double test_share = 0.2;
  uint64_t seed = 0;
  /// Keeps this many pictures, taken from the classes in turn.
  int64_t limit = INT64_MAX;
  /// The names of the labels, such as a trained model's. By default, the class folders' names, sorted.
  std::vector<std::string> classes;
  /// If set, a bad file is left out, and this gets its error message. Otherwise it is thrown: here if the
  /// set is held, and by the loader if it streams.
  std::function<void(const std::string& message)> skip;
  FolderLayout layout = FolderLayout::detect;
  LabelTable labels = {};
};

/// Whether a folder has a picture inside one of its folders.
bool is_image_folder(const std::string& folder);

/// Reads one split of `folder`. docs/reference/pictures.md describes what that may hold. The test set leaves
/// out copies of training pictures.
Dataset load_image_folder(const std::string& folder, Split split, const FolderOptions& options = {});

/// The paths of the pictures in a folder and below it, known by their endings, in torchvision's order.
/// Hidden entries are left out.
std::vector<std::string> find_images(const std::string& folder);

}  // namespace wick::data
