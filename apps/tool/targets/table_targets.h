#pragma once

// Targets from a table that has a row for each picture.

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <wick/apps/tool/targets/targets.h>
#include <wick/apps/trainer/settings.h>
#include <wick/apps/trainer/support/model_card.h>
#include <wick/data/folders/label_table.h>

namespace wick::tool {

/// What a table's cells say.
struct TableValues {
  /// Values by the numbers of their names, in that order. Those that are left out are 0.
  using Row = std::vector<std::pair<size_t, double>>;

  data::Names names;
  /// Whether the rows list the labels that apply, so that any other label doesn't, and a picture may have
  /// several rows. Otherwise each name is a column's.
  bool lists = false;
  std::vector<std::optional<Row>> rows;  ///< Nothing for a row that lacks a value.
};

/// `chosen` is --label-column. `known` are a model's classes or the training table's, which settle a doubt.
using ReadValues = TableValues (*)(const data::PictureTable& table, const std::string& chosen,
                                   const data::Names& known);

/// Reads a column with lists of labels, or a column of yes and no for each label.
TableValues labels_in_table(const data::PictureTable& table, const std::string& chosen,
                            const data::Names& known);
TableValues numbers_in_table(const data::PictureTable& table, const std::string& chosen,
                             const data::Names& known);

/// The columns that `chosen` names, with commas between them, or else those whose headings are `known`. It is
/// empty if neither settles it.
std::vector<size_t> named_columns(const data::PictureTable& table, const std::string& chosen,
                                  const data::Names& known);
/// The columns that could hold targets, and in which more than half of the filled cells fit.
std::vector<size_t> columns_of_mostly(const data::PictureTable& table,
                                      const std::function<bool(const std::string& cell)>& fits);
/// The columns' headings, in the capitals of the `known` ones. Those without one are called "value", with a
/// number if there are several.
data::Names column_names(const data::PictureTable& table, const std::vector<size_t>& columns,
                         const data::Names& known);

/// As TargetKind::find_targets().
Targets table_targets(const trainer::Settings& settings, trainer::ModelCard& card, ReadValues read);

}  // namespace wick::tool
