#pragma once

namespace wick::data {

/// Where a stored run read its pictures otherwise than wick does now, so that it can resume and be scored.
/// The trainer fills this in from the run's weights. It is no part of the API, and programs leave it alone.
struct Migration {
  /// JPEGs are decoded with stb_image, which rounds differently.
  bool decodes_jpegs_with_stb = false;
  /// An orientation in XMP or in a raw profile doesn't count, and any TIFF is left to libtiff's RGBA reader.
  bool ignores_rare_tags = false;
  /// Each spelling of a label or of a folder's name is a class, and nothing that looks like a slip is
  /// refused.
  bool takes_names_as_written = false;
  /// A folder that can be read in two ways has the `plain` layout, and links that lead nowhere are passed
  /// over.
  bool guesses_layout = false;
  /// The split goes by the pictures' order alone, so copies may lie on both sides. There is no validation
  /// set.
  bool splits_by_order = false;
};

}  // namespace wick::data
