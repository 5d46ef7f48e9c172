#pragma once

#include <optional>
#include <string>
#include <vector>

#include <wick/data/folders/picture_index.h>
#include <wick/data/images/folder.h>

namespace wick::data {

/// A table in which one column names pictures, and others say something about them.
struct PictureTable {
  struct Row {
    int64_t line;
    Names cells;

    const std::string& operator[](size_t column) const;  ///< Empty beyond the row's end.
  };

  /// Finds the separator, the column of names and any headings. Gives nothing if no row names a picture.
  static std::optional<PictureTable> read(const std::string& path, const PictureIndex& pictures,
                                          const std::string& name_column);

  /// The columns besides the names and a spreadsheet's row numbers that have anything in them.
  std::vector<size_t> other_columns() const;
  /// The column that says which split a picture is of, if there is one.
  std::optional<size_t> split_column() const;
  /// The chosen column, or else the only one that can hold labels. Throws if there is a doubt. Any classes
  /// that are known already settle it.
  size_t label_column(const std::string& chosen, const Names& classes) const;
  /// Whether a column's heading is "label", "class" or the like.
  bool is_headed_as_labels(size_t column) const;
  /// Throws if a row has more cells than there are headings.
  void check_row_lengths() const;
  std::string describe(size_t column) const;

  std::string path;
  Row headings = {};  ///< Empty if it has none.
  std::vector<Row> rows;
  size_t name_column = 0;
  char separator = ',';
};

}  // namespace wick::data
