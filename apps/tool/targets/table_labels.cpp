// The ways in which a table gives a picture several labels.
#include <algorithm>
#include <map>
#include <set>

#include <wick/apps/tool/targets/table_targets.h>
#include <wick/data/folders/class_names.h>
#include <wick/data/formats/text_file.h>
#include <wick/kernels/runtime/check.h>

namespace wick::tool {
namespace {

using Table = data::PictureTable;

/// As people and spreadsheets in several languages write it. Some published sets have -1 for no.
std::optional<bool> yes_or_no(const std::string& cell) {
  static const std::set<std::string> yes = {"1", "true", "yes", "y", "x", "✓", "✔", "wahr", "vrai"};
  static const std::set<std::string> no = {"0", "-1", "false", "no", "n", "falsch", "faux"};
  const std::string word = data::lowered(data::class_in_cell(cell));
  if (yes.contains(word) || no.contains(word)) return yes.contains(word);
  return std::nullopt;
}

bool is_yes_or_no(const std::string& cell) { return yes_or_no(cell).has_value(); }

TableValues read_ticks(const Table& table, const std::vector<size_t>& columns, const data::Names& known) {
  std::map<std::string, int64_t> lines_of_no;
  for (const Table::Row& row : table.rows) {
    for (const size_t column : columns) {
      const std::string word = data::class_in_cell(row[column]);
      check(word.empty() || is_yes_or_no(word), "{}, line {}: \"{}\" in {} is neither 1 nor 0, nor yes or no",
            table.path, row.line, row[column], table.describe(column));
      if (yes_or_no(word) == false) lines_of_no.emplace(word, row.line);
    }
  }
  if (lines_of_no.contains("0") && lines_of_no.contains("-1")) {
    fail("{} has 0 in line {} and -1 in line {}, so -1 may mean \"uncertain\"; make it 0, 1 or NA",
         table.path, lines_of_no["0"], lines_of_no["-1"]);
  }
  TableValues values{column_names(table, columns, known)};
  for (const Table::Row& row : table.rows) {
    std::optional<TableValues::Row>& own = values.rows.emplace_back(TableValues::Row());
    for (size_t name = 0; own && name < columns.size(); ++name) {
      const std::string& cell = row[columns[name]];
      // A table that never says no leaves those cells empty.
      if (!is_yes_or_no(cell) && !(cell.empty() && lines_of_no.empty())) own.reset();
      if (yes_or_no(cell) == true) own->emplace_back(name, 1);
    }
  }
  return values;
}

/// Spaces separate labels only in a table that has no other way to give a picture several, since a label may
/// have several words.
const char* list_separators(const Table& table, const std::vector<size_t>& columns) {
  std::map<std::string, const Table::Row*> first_rows;
  bool has_other_way = columns.size() > 1;
  for (const Table::Row& row : table.rows) {
    const std::string& cell = row[columns[0]];
    const Table::Row& first = *first_rows.emplace(row[table.name_column], &row).first->second;
    has_other_way =
        has_other_way || cell.find_first_of(",;|[\n") != std::string::npos || first[columns[0]] != cell;
  }
  return has_other_way ? ",;|\t\n" : " \t";
}

TableValues read_lists(const Table& table, const std::vector<size_t>& columns, const data::Names& known) {
  const char* separators = list_separators(table, columns);
  const data::ClassIndex known_labels(known);
  TableValues values{.lists = true};
  std::map<std::string, size_t> numbers;
  for (const Table::Row& row : table.rows) {
    std::optional<TableValues::Row>& own = values.rows.emplace_back(TableValues::Row());
    for (const size_t column : columns) {
      std::string cell = row[column];
      for (size_t at = 0; (at = cell.find("\u00a0", at)) != std::string::npos;) cell.replace(at, 2, " ");
      if (!cell.empty() && data::class_in_cell(cell).empty() && columns.size() == 1) own.reset();
      for (const std::string& item :
           known_labels.find(cell) ? std::set{cell} : data::items_in_label(cell, separators)) {
        const std::string label = data::class_in_cell(item);
        if (!own || label.empty()) continue;
        if (numbers.emplace(label, numbers.size()).second) values.names.push_back(label);
        own->emplace_back(numbers[label], 1);
      }
    }
  }
  for (const std::string& label : values.names) {
    const std::set<std::string> words = data::items_in_label(label, " ");
    check(words.size() < 2 || known_labels.find(label) ||
              !std::ranges::all_of(words, [&](const std::string& word) { return numbers.contains(word); }),
          "in {}, \"{}\" could be one label or several, since other rows don't separate labels with spaces; "
          "separate them all alike, or join its words with _",
          table.path, label);
  }
  data::check_spelled_alike(values.names, "the labels in " + table.path);
  return values;
}

}  // namespace

TableValues labels_in_table(const Table& table, const std::string& chosen, const data::Names& known) {
  std::vector<size_t> columns = named_columns(table, chosen, known);
  const std::vector<size_t> ticked = columns_of_mostly(table, is_yes_or_no);
  const bool has_list = std::ranges::any_of(table.other_columns(),
                                            [&](size_t column) { return table.is_headed_as_labels(column); });
  if (columns.empty())
    columns = ticked.size() > 1 && !has_list ? ticked : std::vector{table.label_column("", {})};
  const auto is_ticked = [&](size_t column) { return std::ranges::count(ticked, column) > 0; };
  // A column of lists may have many that are just the label 0 or 1.
  const bool has_ticks = columns.size() > 1 ? std::ranges::any_of(columns, is_ticked)
                                            : std::ranges::all_of(table.rows, [&](const Table::Row& row) {
                                                return data::class_in_cell(row[columns[0]]).empty() ||
                                                       is_yes_or_no(row[columns[0]]);
                                              });
  return has_ticks ? read_ticks(table, columns, known) : read_lists(table, columns, known);
}

}  // namespace wick::tool
