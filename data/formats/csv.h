#pragma once

#include <cstdint>
#include <string>

#include <wick/data/formats/input_file.h>

namespace wick::data {

/// The pixels of each row in a table of MNIST's kind.
constexpr int64_t kCsvPixels = 28 * 28;

struct CsvSamples {
  std::string labels, pixels;
};

/// Whether a row near the file's start has at least as many cells as an image has pixels.
bool is_wide_table(InputFile file);

/// Reads the first `limit` rows of a label and its pixels, gzipped or not, as programs and spreadsheets save
/// them.
///
/// The text may be UTF-8, a Windows code page, or UTF-16 with its mark. Commas, semicolons, tabs, bars or
/// spaces separate the cells, which may be quoted, and a number may read 5, 5.0, 5,0 or 5e+00. Titles and a
/// header may stand above the samples, and blank rows, comments and the header again anywhere. With a header,
/// row numbers and columns without a digit in their name are ignored, and if one column is named as the
/// label, the pixels go by the numbers in their names. A table without labels is refused, and so are pixels
/// scaled to fractions.
CsvSamples read_csv(InputFile file, int64_t limit);

}  // namespace wick::data
