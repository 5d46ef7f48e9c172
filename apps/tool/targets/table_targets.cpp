#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <sstream>

#include <wick/apps/tool/targets/table_targets.h>
#include <wick/apps/trainer/datasets/load_data.h>
#include <wick/data/checksum.h>
#include <wick/data/folders/class_names.h>
#include <wick/data/formats/text_file.h>
#include <wick/data/formats/unicode.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/listing.h>

namespace wick::tool {
namespace {

/// The targets of the pictures in some tables, by the numbers of their names.
class TargetCollector {
 public:
  TargetCollector(ReadValues read, std::string chosen, data::Names known)
      : read_(read), chosen_(std::move(chosen)), known_(std::move(known)) {}

  /// Takes the pictures that lack a value out of the set. The first set decides the columns.
  void add(data::LabelledPictures& set, data::Names& notes) {
    const data::PictureTable& table = *set.table;
    const bool is_first = by_picture.empty();
    const TableValues values = read_(table, chosen_, is_first ? known_ : names);
    if (is_first) lists = values.lists;
    if (is_first && !lists) std::ranges::for_each(values.names, [&](const auto& name) { number_of(name); });
    check((lists && values.lists) || std::ranges::is_permutation(names, values.names),
          "{} has the columns {}, but the training set's are {}", table.path, a_few_of(values.names),
          a_few_of(names));
    data::Names& kept = set.by_class[data::kNoClass] = {};
    data::Names lacking;
    for (const auto& [picture, numbers] : set.rows) {
      const data::PictureTable::Row* first = nullptr;
      TableValues::Row own;
      for (const size_t number : numbers) {
        const data::PictureTable::Row& row = table.rows[number];
        if (!values.rows[number]) lacking.push_back(fmt::format("line {}", row.line));
        if (!values.rows[number]) continue;
        TableValues::Row more = *values.rows[number];
        for (auto& [name, value] : more) name = number_of(values.names[name]);
        if (first == nullptr) first = &row;
        check(values.lists || first == &row || more == own,
              "{} gives {} other values in line {} than in line {}", table.path, row[table.name_column],
              row.line, first->line);
        if (values.lists || first == &row) own.insert(own.end(), more.begin(), more.end());
      }
      if (first == nullptr) continue;
      kept.push_back(picture);
      by_picture.emplace(picture, std::move(own));
    }
    check(!kept.empty(), "{} gives no picture of {} all its values", table.path, set.root);
    if (!lacking.empty())
      notes.push_back(fmt::format("Passed over {} with a missing value in {}: {}",
                                  counted(lacking.size(), "row"), table.path, a_few_of(lacking)));
  }

  data::Names names;
  bool lists = false;
  std::map<std::string, TableValues::Row> by_picture;

 private:
  size_t number_of(const std::string& name) {
    const auto [entry, is_new] = numbers_.emplace(name, names.size());
    if (is_new) names.push_back(name);
    return entry->second;
  }

  ReadValues read_;
  std::string chosen_;
  data::Names known_;
  std::map<std::string, size_t> numbers_;
};

/// In the order that a table's classes have.
data::Names sorted_labels(const data::Names& labels) {
  data::LabelledPictures set{.from_table = true};
  for (const std::string& label : labels) set.by_class[label];
  return set.classes();
}

}  // namespace

std::vector<size_t> named_columns(const data::PictureTable& table, const std::string& chosen,
                                  const data::Names& known) {
  table.check_row_lengths();
  const data::Names& headings = table.headings.cells;
  const auto column_headed = [&](const std::string& name) -> size_t {
    if (const auto same = std::ranges::find(headings, name); same != headings.end())
      return same - headings.begin();
    return std::ranges::find(headings, data::case_folded(name), data::case_folded) - headings.begin();
  };
  std::vector<size_t> columns;
  if (chosen.empty()) {
    for (const std::string& name : known) columns.push_back(column_headed(name));
    if (std::ranges::count(columns, headings.size()) > 0) columns.clear();
    return columns;
  }
  std::istringstream words(chosen);
  const char separator = column_headed(chosen) < headings.size() ? '\0' : ',';
  for (std::string word; std::getline(words, word, separator);) {
    const size_t column = table.label_column(data::trimmed(word), {});
    check(column != table.name_column, "in {}, {} can't hold both the names and the labels", table.path,
          table.describe(column));
    columns.push_back(column);
  }
  return columns;
}

std::vector<size_t> columns_of_mostly(const data::PictureTable& table,
                                      const std::function<bool(const std::string& cell)>& fits) {
  std::vector<size_t> columns = table.other_columns();
  std::erase(columns, table.split_column());
  std::erase_if(columns, [&](size_t column) {
    int64_t lead = 0;
    for (const data::PictureTable::Row& row : table.rows) {
      if (!data::class_in_cell(row[column]).empty()) lead += fits(row[column]) ? 1 : -1;
    }
    return lead <= 0;
  });
  return columns;
}

data::Names column_names(const data::PictureTable& table, const std::vector<size_t>& columns,
                         const data::Names& known) {
  data::Names names;
  for (const size_t column : columns) {
    std::string name = !table.headings[column].empty() ? data::composed(table.headings[column])
                       : columns.size() == 1           ? "value"
                                                       : fmt::format("value {}", names.size() + 1);
    const auto alike = std::ranges::find(known, data::case_folded(name), data::case_folded);
    if (alike != known.end() && std::ranges::count(known, name) == 0) name = *alike;
    check(std::ranges::count(names, name) == 0, "{} has two columns called \"{}\"", table.path, name);
    names.push_back(name);
  }
  return names;
}

Targets table_targets(const trainer::Settings& settings, trainer::ModelCard& card, ReadValues read) {
  data::FolderSurvey survey =
      data::survey_table_rows(settings.data, trainer::folder_options(settings, card.framing));
  const auto collector = std::make_shared<TargetCollector>(read, settings.label_column, card.classes);
  collector->add(survey.train, survey.notes);
  for (std::optional<data::LabelledPictures>* set : {&survey.test, &survey.validation}) {
    try {
      if (*set) collector->add(**set, survey.notes);
    } catch (const Error& error) {
      // A competition's test table has columns about its pictures, but not their labels.
      survey.notes.push_back(fmt::format("Passed over a held-out set: {}", error.what()));
      set->reset();
    }
  }
  if (!survey.test) survey.test.swap(survey.validation);

  const data::Names& names = collector->names;
  check(!names.empty(), "{} gives no picture a label", survey.train.table->path);
  // Where each label has a column, the table says nothing about any other.
  std::optional<std::vector<int64_t>> outputs = trainer::labels_among(card.classes, names);
  const data::Names in_order = collector->lists ? sorted_labels(names) : names;
  if (!outputs || (!collector->lists && names.size() != card.classes.size())) {
    card.classes = in_order;
    outputs = trainer::labels_among(in_order, names);
  }
  check(outputs.has_value(), "the labels in {} aren't UTF-8", survey.train.table->path);
  const auto values_of = [collector, outputs, count = card.classes.size()](const std::string& picture) {
    std::vector<double> values(count);
    for (const auto& [name, value] : collector->by_picture.at(picture)) values[(*outputs)[name]] = value;
    return Tensor::from(values, {std::ssize(values)});
  };
  const auto checksum = [values_of](const std::string& picture, uint32_t before) {
    return data::checksum(values_of(picture), before);
  };
  return {std::move(survey), values_of, checksum,
          fmt::format("Found {}: {}", counted(names.size(), collector->lists ? "label" : "column"),
                      a_few_of(in_order, ", ", 12))};
}

}  // namespace wick::tool
