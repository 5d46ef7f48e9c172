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
/// them. docs/data.md lists the forms.
CsvSamples read_csv(InputFile file, int64_t limit);

}  // namespace wick::data
