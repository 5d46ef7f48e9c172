// A table's numbers, with a decimal point or a decimal comma, and perhaps with their thousands grouped.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <string_view>
#include <utility>

#include <wick/apps/tool/targets/table_targets.h>
#include <wick/data/folders/class_names.h>
#include <wick/kernels/runtime/check.h>

namespace wick::tool {
namespace {

/// The squares of larger numbers would come near float32's limit.
constexpr double kLargestTarget = 1e15;

/// With a plain minus sign and no plus sign, and with an apostrophe for each space between groups of digits.
std::string with_plain_signs(std::string cell) {
  constexpr std::pair<std::string_view, std::string_view> changes[] = {
      {"\u2212", "-"}, {"\u00a0", "'"}, {"\u202f", "'"}, {"\u2019", "'"}, {" ", "'"}};
  for (const auto& [from, to] : changes) {
    for (size_t at = 0; (at = cell.find(from, at)) != std::string::npos;) cell.replace(at, from.size(), to);
  }
  return cell.starts_with('+') ? cell.substr(1) : cell;
}

/// The number in a cell, if `decimal` is its decimal mark.
std::optional<double> number_with(char decimal, const std::string& cell) {
  std::string text = with_plain_signs(cell);
  const size_t begin = text.starts_with('-') ? 1 : 0;
  size_t end = std::min(text.find_first_of(std::string{decimal, 'e', 'E'}), text.size());
  const auto is_mark = [&](size_t at) {
    return text[at] == '\'' || text[at] == (decimal == '.' ? ',' : '.');
  };
  bool is_grouped = false;
  for (; end > begin + 4 && is_mark(end - 4); end -= 4) {
    text.erase(end - 4, 1);
    is_grouped = true;
  }
  if (is_grouped && (end - begin > 3 || text[begin] == '0')) return std::nullopt;
  if (decimal == ',' && text.find('.') != std::string::npos) return std::nullopt;
  std::ranges::replace(text, decimal, '.');
  double number = NAN;
  const bool is_whole =
      std::from_chars(text.data(), text.data() + text.size(), number).ptr == text.data() + text.size();
  return is_whole && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

bool is_number(const std::string& cell) { return number_with('.', cell) || number_with(',', cell); }

/// The mark by which to read a cell such as 1,234, which has two meanings; 0 if the column leaves a doubt.
char decimal_mark(const data::PictureTable& table, size_t column) {
  bool needs_point = false, needs_comma = false, has_comma = false;
  for (const data::PictureTable::Row& row : table.rows) {
    const bool by_point = number_with('.', row[column]).has_value();
    const bool by_comma = number_with(',', row[column]).has_value();
    needs_point = needs_point || (by_point && !by_comma);
    needs_comma = needs_comma || (by_comma && !by_point);
    has_comma = has_comma || row[column].find(',') != std::string::npos;
  }
  if (needs_point != needs_comma) return needs_point ? '.' : ',';
  // Where a comma is the decimal mark, spreadsheets separate cells with semicolons.
  return has_comma || table.separator == ';' ? 0 : '.';
}

double number_in(const data::PictureTable& table, const data::PictureTable::Row& row, size_t column,
                 char mark) {
  const std::string& cell = row[column];
  const std::optional<double> by_point = number_with('.', cell), by_comma = number_with(',', cell);
  const auto refuse = [&](const char* reason) {
    fail("{}, line {}: \"{}\" in {} {}", table.path, row.line, cell, table.describe(column), reason);
  };
  if (!by_point && !by_comma) refuse("isn't a number; write it without a unit, or leave it empty");
  if (by_point && by_comma && by_point != by_comma && mark == 0)
    refuse(
        "could have decimals or thousands; save the numbers without a separator of thousands, and with "
        "another count of decimals than three");
  const double number = (by_point && (!by_comma || mark != ',') ? by_point : by_comma).value_or(NAN);
  if (std::abs(number) > kLargestTarget) refuse("is beyond 1e15; give it in a larger unit");
  return number;
}

}  // namespace

TableValues numbers_in_table(const data::PictureTable& table, const std::string& chosen,
                             const data::Names& known) {
  std::vector<size_t> columns = named_columns(table, chosen, known);
  if (columns.empty()) {
    columns = columns_of_mostly(table, is_number);
    if (columns.size() != 1) columns = {table.label_column("", {})};
  }
  std::vector<char> marks;
  marks.reserve(columns.size());
  for (const size_t column : columns) marks.push_back(decimal_mark(table, column));
  TableValues values{column_names(table, columns, known)};
  for (const data::PictureTable::Row& row : table.rows) {
    TableValues::Row own;
    for (size_t name = 0; name < columns.size(); ++name) {
      if (!data::class_in_cell(row[columns[name]]).empty())
        own.emplace_back(name, number_in(table, row, columns[name], marks[name]));
    }
    values.rows.push_back(own.size() == columns.size() ? std::optional(own) : std::nullopt);
  }
  return values;
}

}  // namespace wick::tool
