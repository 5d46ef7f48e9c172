#pragma once

// Image folders: a folder of pictures for each class, as torchvision's ImageFolder reads them.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <wick/data/images/framed.h>

namespace wick::data {

struct FolderOptions {
  Framing framing;
  Decoding decoding;
  /// Without a test/ or val/ folder, this share of each class is the test set, chosen by the seed.
  double test_share = 0.2;
  uint64_t seed = 0;
  /// Keeps this many pictures, taken from the classes in turn.
  int64_t limit = INT64_MAX;
  /// The names of the labels, such as a trained model's. By default, the class folders' names, sorted.
  std::vector<std::string> classes;
  /// If set, a bad file is left out, and this gets its error message. Otherwise it is thrown: here if the
  /// set is held, and by the loader if it streams.
  std::function<void(const std::string& message)> skip;
};

/// Whether a folder has a picture inside one of its folders.
bool is_image_folder(const std::string& folder);

/// Reads one split of `folder`, which holds either the class folders, or train/ and perhaps test/ or val/.
Dataset load_image_folder(const std::string& folder, Split split, const FolderOptions& options = {});

/// The paths of the pictures in a folder and below it, known by their endings, in torchvision's order.
/// Hidden entries are left out.
std::vector<std::string> find_images(const std::string& folder);

}  // namespace wick::data
