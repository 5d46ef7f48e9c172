#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <wick/data/formats/input_file.h>

namespace wick::data {

/// The lines of a text file, gzipped or not, with any system's line ends. The encoding is UTF-16 or anything
/// that extends ASCII; only ASCII's characters are sure to come through.
class TextLines {
 public:
  explicit TextLines(InputFile file);

  /// The next line without its end, valid until the next call; none after the last.
  std::optional<std::string_view> next();

  /// The latest line's, from 1.
  int64_t number() const { return number_; }
  const InputFile& file() const { return file_; }

 private:
  /// Adds to the text, and returns false at the file's end.
  bool read_more();

  InputFile file_;
  std::string text_;
  size_t begin_ = 0;  ///< Of the next line.
  int64_t number_ = 0, bytes_ = 0;
  std::optional<int> low_byte_;  ///< Its place in a unit of UTF-16.
  bool after_return_ = false;
};

}  // namespace wick::data
