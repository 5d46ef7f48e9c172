#include <algorithm>
#include <charconv>
#include <set>
#include <tuple>
#include <utility>

#include <wick/data/folders/label_table.h>
#include <wick/data/formats/csv_cells.h>
#include <wick/data/formats/published.h>
#include <wick/data/formats/text_file.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/listing.h>

namespace wick::data {
namespace {

using Row = PictureTable::Row;

constexpr size_t kMostColumns = 256;
constexpr size_t kSampleBytes = 64 << 10;  ///< Of a table's start, by which its separator is chosen.

/// The rows that have anything in them, up to the first with too many cells.
std::vector<Row> parse(std::string_view text, char separator) {
  std::vector<Row> rows;
  Row open{.line = 1};
  int64_t breaks = 0;  // Inside the open row's cells.
  const auto take_cell = [&](std::string_view cell) {
    breaks += std::ranges::count(cell, '\n');
    // One cell past the limit is enough to refuse the table.
    if (open.cells.size() < kMostColumns + (cell.empty() ? 0 : 1)) open.cells.push_back(trimmed(cell));
  };
  const auto end_row = [&] {
    while (!open.cells.empty() && open.cells.back().empty()) open.cells.pop_back();
    if (!open.cells.empty() && (rows.empty() || rows.back().cells.size() <= kMostColumns))
      rows.push_back(open);
    open = {.line = open.line + 1 + std::exchange(breaks, 0)};
  };
  split_cells(text, separator, take_cell, end_row);
  return rows;
}

/// The separator that leaves the most rows with a picture's name and something else.
char separator_of(std::string_view text, const PictureIndex& pictures) {
  return std::ranges::max({'\t', ';', ',', ' '}, {}, [&](char separator) {
    std::tuple<int64_t, int64_t> named_and_split;
    for (const Row& row : parse(text.substr(0, kSampleBytes), separator)) {
      if (row.cells.size() < 2) continue;
      std::get<0>(named_and_split) += std::ranges::any_of(
          row.cells, [&](const std::string& cell) { return !pictures.find(cell).empty(); });
      std::get<1>(named_and_split) += separator != ' ';
    }
    return named_and_split;
  });
}

size_t width_of(const std::vector<Row>& rows) {
  size_t width = 0;
  for (const Row& row : rows) width = std::max(width, row.cells.size());
  return width;
}

bool is_one_of(const std::string& heading, std::initializer_list<const char*> names) {
  return std::ranges::count(names, plain_name(heading)) > 0;
}

/// pandas and R write their row numbers into a first column without a heading.
bool numbers_rows(const Row& headings, size_t column) {
  return column == 0 && !headings.cells.empty() && is_one_of(headings[0], {"", "unnamed0", "index"});
}

/// The column that has a heading in one of the rows, or else that has a number.
size_t column_called(const std::string& word, const std::vector<Row>& rows, size_t width,
                     const std::string& path) {
  for (const Row& row : rows) {
    const auto found = std::ranges::find(row.cells, lowered(word), lowered);
    if (found != row.cells.end() && word.find_first_not_of("0123456789") != std::string::npos)
      return found - row.cells.begin();
  }
  size_t number = 0;
  const char* end = word.data() + word.size();
  check(std::from_chars(word.data(), end, number).ptr == end && number >= 1 && number <= width,
        "{} has no column \"{}\"; give one of its headings, or a number from 1 to {}", path, word, width);
  return number - 1;
}

/// The column that names the most pictures. Numbers in other columns may happen to name some too.
std::optional<size_t> column_of_names(const std::vector<Row>& rows, const PictureIndex& pictures,
                                      const std::string& path) {
  std::vector<std::tuple<size_t, bool, bool>> fits;
  for (size_t column = 0; column < width_of(rows); ++column) {
    std::set<size_t> named;
    bool has_endings = false;
    for (const Row& row : rows) {
      for (const size_t picture : pictures.find(row[column])) named.insert(picture);
      has_endings = has_endings || has_picture_ending(row[column]);
    }
    if (numbers_rows(rows[0], column) && !has_endings && width_of(rows) > 2) named.clear();
    const std::string heading = lowered(rows[0][column]);
    const bool says_so =
        std::ranges::any_of(std::array{"file", "image", "img", "path", "name"},
                            [&](const char* word) { return heading.find(word) != std::string::npos; });
    fits.emplace_back(has_endings && !named.empty() ? pictures.paths().size() + named.size() : named.size(),
                      says_so, heading == "id");
  }
  const auto best = std::ranges::max_element(fits);
  if (best == fits.end() || std::get<0>(*best) == 0) return std::nullopt;
  const size_t column = best - fits.begin();
  for (size_t other = column + 1; other < fits.size(); ++other) {
    const auto agrees = [&](const Row& row) {
      return pictures.find(row[column]) == pictures.find(row[other]);
    };
    check(fits[other] != *best || std::ranges::all_of(rows, agrees),
          "in {}, columns {} and {} could both name the pictures; choose one with --name-column", path,
          column + 1, other + 1);
  }
  return column;
}

}  // namespace

const std::string& PictureTable::Row::operator[](size_t column) const {
  static const std::string nothing;
  return column < cells.size() ? cells[column] : nothing;
}

std::optional<PictureTable> PictureTable::read(const std::string& path, const PictureIndex& pictures,
                                               const std::string& name_column) {
  const std::string text = read_text(path);
  const char separator = separator_of(text, pictures);
  PictureTable table{.path = path, .rows = parse(text, separator), .separator = separator};
  std::vector<Row>& rows = table.rows;
  check(width_of(rows) <= kMostColumns, "{} has more than {} columns", path, kMostColumns);
  const std::optional<size_t> names = name_column.empty()
                                          ? column_of_names(rows, pictures, path)
                                          : column_called(name_column, rows, width_of(rows), path);
  if (!names) return std::nullopt;
  table.name_column = *names;
  const auto first =
      std::ranges::find_if(rows, [&](const Row& row) { return !pictures.find(row[*names]).empty(); });
  if (first == rows.end()) return std::nullopt;

  // Above the first row with a picture there may be titles, the headings, and rows whose pictures are
  // missing. Those share a value with a later row, or name their picture with its ending.
  std::set<std::string> values;
  for (auto row = first; row != rows.end(); ++row) values.insert(row->cells.begin(), row->cells.end());
  const auto is_data = [&](const Row& row) {
    const auto recurs = [&](const std::string& cell) { return !cell.empty() && values.contains(cell); };
    const auto is_repeated = [&](const Row& later) { return later.cells == row.cells; };
    return has_picture_ending(row[*names]) ||
           (std::ranges::any_of(row.cells, recurs) && std::none_of(first, rows.end(), is_repeated));
  };
  const auto data = std::find_if(rows.begin(), first, is_data);
  if (data != rows.begin() && data[-1].cells.size() > 1) table.headings = data[-1];
  rows.erase(rows.begin(), data);
  // Joined files repeat their headings.
  std::erase_if(rows, [&](const Row& row) { return row.cells == table.headings.cells; });
  return table;
}

std::vector<size_t> PictureTable::other_columns() const {
  std::vector<size_t> columns;
  for (size_t column = 0; column < width_of(rows); ++column) {
    const bool is_used = std::ranges::any_of(rows, [&](const Row& row) { return !row[column].empty(); });
    if (is_used && column != name_column && !numbers_rows(headings, column)) columns.push_back(column);
  }
  return columns;
}

std::optional<size_t> PictureTable::split_column() const {
  for (const size_t column : other_columns()) {
    if (is_one_of(headings[column], {"split", "set", "subset", "dataset", "partition", "usage"}) &&
        std::ranges::all_of(rows, [&](const Row& row) { return role_of(row[column]) != Role::none; }))
      return column;
  }
  return std::nullopt;
}

bool PictureTable::is_headed_as_labels(size_t column) const {
  return is_one_of(headings[column], {"label", "labels", "labelname", "class", "classes", "classname",
                                      "category", "target", "tags"});
}

void PictureTable::check_row_lengths() const {
  for (const Row& row : rows) {
    check(headings.cells.empty() || row.cells.size() <= headings.cells.size(),
          "{}, line {}: it has {} cells, but there are {} headings; put quotes around a cell that holds a "
          "separator",
          path, row.line, row.cells.size(), headings.cells.size());
  }
}

size_t PictureTable::label_column(const std::string& chosen, const Names& classes) const {
  if (!chosen.empty()) return column_called(chosen, {headings}, width_of(rows), path);
  check_row_lengths();
  std::vector<size_t> columns = other_columns();
  std::erase(columns, split_column());
  check(!columns.empty(), "{} names pictures, but has no column of labels", path);
  const auto narrow_to = [&](const auto& fits) {
    if (std::ranges::any_of(columns, fits)) std::erase_if(columns, std::not_fn(fits));
  };
  const std::set<std::string> known(classes.begin(), classes.end());
  narrow_to([&](size_t column) {
    return std::ranges::all_of(rows, [&](const Row& row) { return known.contains(row[column]); });
  });
  narrow_to([&](size_t column) { return is_headed_as_labels(column); });
  Names choices;
  for (const size_t column : columns) choices.push_back(describe(column));
  check(columns.size() == 1, "in {}, the labels could be in {}; choose with --label-column", path,
        a_few_of(choices, " or ", 8));
  return columns[0];
}

std::string PictureTable::describe(size_t column) const {
  return headings[column].empty() ? fmt::format("column {}", column + 1)
                                  : fmt::format("column \"{}\"", headings[column]);
}

}  // namespace wick::data
