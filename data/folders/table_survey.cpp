#include <algorithm>
#include <cctype>
#include <filesystem>
#include <memory>
#include <set>

#include <wick/data/folders/class_names.h>
#include <wick/data/folders/label_table.h>
#include <wick/data/folders/table_survey.h>
#include <wick/data/formats/text_file.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/listing.h>

namespace wick::data {
namespace {

/// A folder with more has a file for each picture, such as its boxes.
constexpr size_t kMostTablesInFolder = 32;

struct FoundTable {
  PictureTable table;
  Role role;
  std::string home;  ///< The folder of pictures in which it lies; empty if it lies above them.
};

/// Labels that differ from another only in capitals or punctuation, and those of a single picture in a table
/// whose classes mostly have several.
Names likely_misspelled(const std::map<std::string, int64_t>& uses, size_t pictures) {
  Names odd;
  std::map<std::string, std::string> by_letters;
  for (const auto& [label, count] : uses) {
    std::string letters = lowered(label);
    std::erase_if(letters, [](unsigned char letter) { return letter < 0x80 && std::isalnum(letter) == 0; });
    const std::string& first = by_letters.emplace(letters, label).first->second;
    if (first != label) {
      odd.push_back(fmt::format(R"("{}" is much like "{}")", label, first));
    } else if (count == 1 && pictures >= 3 * uses.size()) {
      odd.push_back(fmt::format("only one picture is \"{}\"", label));
    }
  }
  return odd;
}

/// Joins tables to the pictures below one folder.
class Labeller {
 public:
  Labeller(const FolderTree& top, const FolderOptions& options, Names& notes,
           TableUse use = TableUse::classes)
      : top_(top),
        use_(use),
        choice_(options.labels),
        as_written_(options.framing.migration.takes_names_as_written),
        notes_(notes),
        pictures_(top.all_pictures(), !as_written_) {}

  /// Adds the tables in a folder that have labels for pictures, and whose role is `wanted` if that is given.
  void look_in(const FolderTree& folder, std::vector<FoundTable>& found,
               std::optional<Role> wanted = {}) const {
    if (folder.tables.size() > kMostTablesInFolder) return;
    const bool is_home = &folder != &top_ && folder.count > 0;
    for (const std::string& name : folder.tables) {
      const Role role = role_of(name) == Role::none && is_home ? role_of(folder.name) : role_of(name);
      // A competition's sample of a submission has made-up labels.
      if (lowered(name).find("submission") != std::string::npos || (wanted && role != wanted)) continue;
      try {
        std::optional<PictureTable> table =
            PictureTable::read(folder.path_of(name), pictures_, choice_.name_column);
        check(table.has_value(), "{} names none of the pictures", folder.path_of(name));
        check(!table->other_columns().empty(), "{} has no column of labels", table->path);
        found.push_back({*std::move(table), role, is_home ? folder.path_of("") : ""});
      } catch (const Error& error) {
        if (!name.ends_with(".txt")) notes_.push_back(fmt::format("Passed over a table: {}", error.what()));
      }
    }
  }

  FoundTable read_chosen() const {
    std::optional<PictureTable> table = PictureTable::read(choice_.path, pictures_, choice_.name_column);
    check(table.has_value(), "no row of {} names one of the {} pictures in {}, such as {}", choice_.path,
          top_.count, top_.path, pictures_.paths().at(0));
    return {*std::move(table), Role::none};
  }

  /// Whether a column has one value for each of the folders at the top, and so only repeats them.
  bool repeats_folders(const FoundTable& found) const {
    return std::ranges::any_of(found.table.other_columns(), [&](size_t column) {
      std::set<std::string> folders, values;
      std::set<std::pair<std::string, std::string>> pairs;
      for (const PictureTable::Row& row : found.table.rows) {
        const std::vector<size_t> named = pictures_.find(row[found.table.name_column]);
        if (named.size() != 1) continue;
        pairs.emplace(*folders.insert(top_folder_of(named[0])).first, *values.insert(row[column]).first);
      }
      return pairs.size() > 1 && pairs.size() == folders.size() && pairs.size() == values.size();
    });
  }

  /// The table's pictures, by the splits that it or their folders give them.
  std::map<Role, LabelledPictures> label(const FoundTable& found, const Names& classes) const {
    if (use_ == TableUse::rows) return rows_by_role(found);
    const PictureTable& table = found.table;
    const size_t column = table.label_column(choice_.label_column, classes);
    check(column != table.name_column, "in {}, {} can't hold both the names and the labels", table.path,
          table.describe(column));
    const std::optional<size_t> split_column = table.split_column();
    std::map<size_t, const PictureTable::Row*> rows;  // By their pictures.
    const auto class_of = [&](const PictureTable::Row& row) {
      return as_written_ ? row[column] : class_in_cell(row[column]);
    };
    Names orphans, unlabelled, conflicts;
    for (const PictureTable::Row& row : table.rows) {
      const std::string& name = row[table.name_column];
      check(
          std::ranges::none_of(std::array{name, row[column]},
                               [](const std::string& cell) { return cell.find('\n') != std::string::npos; }),
          "{}, line {}: a name or a label goes on into the next line; a quote may be missing", table.path,
          row.line);
      const std::optional<size_t> picture =
          picture_of(found, row, split_column ? role_of(row[*split_column]) : found.role);
      if (!picture) orphans.push_back(fmt::format("\"{}\" in line {}", name, row.line));
      if (picture && !row[column].empty() && class_of(row).empty())
        unlabelled.push_back(fmt::format("\"{}\" in line {}", row[column], row.line));
      if (!picture || class_of(row).empty()) continue;
      const PictureTable::Row& first = *rows.emplace(*picture, &row).first->second;
      if (class_of(first) != class_of(row))
        conflicts.push_back(fmt::format("{} is \"{}\" in line {} and \"{}\" in line {}", name, first[column],
                                        first.line, row[column], row.line));
    }
    check(conflicts.empty(), "{} gives pictures two labels: {}", table.path, a_few_of(conflicts, "; "));
    note_orphans(table, orphans);
    if (!unlabelled.empty())
      notes_.push_back(fmt::format("Passed over {} whose label is missing in {}: {}",
                                   counted(unlabelled.size(), "row"), table.path, a_few_of(unlabelled)));

    std::map<std::string, int64_t> uses;
    for (const auto& [picture, row] : rows) uses[class_of(*row)] += 1;
    if (const Names odd = likely_misspelled(uses, rows.size()); !odd.empty())
      notes_.push_back(fmt::format("Each spelling of a label is a class, so check these in {}: {}",
                                   table.path, a_few_of(odd, "; ")));

    std::map<Role, LabelledPictures> sets;
    for (const auto& [picture, row] : rows) {
      const Role role = role_of_row(found, *row, split_column, picture);
      sets[role].by_class[class_of(*row)].push_back(pictures_.paths()[picture]);
    }
    for (auto& [role, set] : sets) {
      set = {top_.path, fmt::format("the labels in {} of {}", table.describe(column), table.path),
             std::move(set.by_class), true};
    }
    return sets;
  }

  /// The first of the tables that gives its pictures some of the classes.
  std::optional<LabelledPictures> test_set(std::vector<FoundTable> tables, const Names& classes) const {
    std::ranges::stable_sort(tables, {}, &FoundTable::role);
    for (const FoundTable& found : tables) {
      try {
        for (auto& [role, set] : label(found, classes)) {
          if (std::ranges::any_of(
                  classes, [&set = set](const std::string& name) { return set.by_class.contains(name); }))
            return std::move(set);
        }
        fail("{} has none of the training set's classes", found.table.path);
      } catch (const Error& error) {
        notes_.push_back(fmt::format("Passed over a table: {}", error.what()));
      }
    }
    return std::nullopt;
  }

 private:
  std::map<Role, LabelledPictures> rows_by_role(const FoundTable& found) const {
    const auto table = std::make_shared<PictureTable>(found.table);
    const std::optional<size_t> split_column = table->split_column();
    table->rows.clear();
    std::map<Role, LabelledPictures> sets;
    Names orphans;
    for (const PictureTable::Row& row : found.table.rows) {
      const std::optional<size_t> picture =
          picture_of(found, row, split_column ? role_of(row[*split_column]) : found.role);
      if (!picture) orphans.push_back(fmt::format("\"{}\" in line {}", row[table->name_column], row.line));
      if (!picture) continue;
      LabelledPictures& set = sets[role_of_row(found, row, split_column, *picture)];
      set.rows[pictures_.paths()[*picture]].push_back(table->rows.size());
      table->rows.push_back(row);
    }
    note_orphans(*table, orphans);
    for (auto& [role, set] : sets) {
      set = {top_.path, "the rows of " + table->path, {}, true, table, std::move(set.rows)};
      for (const auto& [path, numbers] : set.rows) set.by_class[kNoClass].push_back(path);
    }
    return sets;
  }

  Role role_of_row(const FoundTable& found, const PictureTable::Row& row, std::optional<size_t> split_column,
                   size_t picture) const {
    const Role role = split_column               ? role_of(row[*split_column])
                      : found.role != Role::none ? found.role
                                                 : role_of(top_folder_of(picture));
    return std::max(role, Role::train);
  }

  void note_orphans(const PictureTable& table, const Names& orphans) const {
    if (orphans.empty()) return;
    notes_.push_back(fmt::format("Passed over {} without a picture in {}: {}", counted(orphans.size(), "row"),
                                 table.path, a_few_of(orphans)));
  }

  /// Empty for a picture that lies at the top itself.
  std::string top_folder_of(size_t picture) const {
    const std::string below = pictures_.paths()[picture].substr(top_.path_of("").size());
    return below.substr(0, below.find('/') == std::string::npos ? 0 : below.find('/'));
  }

  /// Splits often reuse names. Then a row means the picture beside its table, or the one in its own split.
  std::optional<size_t> picture_of(const FoundTable& found, const PictureTable::Row& row, Role role) const {
    const std::string& name = row[found.table.name_column];
    std::vector<size_t> named = pictures_.find(name);
    std::erase_if(named, [&](size_t picture) {
      const Role its_role = role_of(top_folder_of(picture));
      // A validation set may be drawn from train/, but a test picture must never be trained on.
      return !pictures_.paths()[picture].starts_with(found.home) ||
             (role == Role::train && its_role > Role::train);
    });
    const auto is_of_split = [&](size_t picture) {
      return role_of(top_folder_of(picture)) == std::max(role, Role::train);
    };
    if (std::ranges::any_of(named, is_of_split)) std::erase_if(named, std::not_fn(is_of_split));
    if (named.size() > 1) {
      fail("{}, line {}: \"{}\" could be {} or {}; name it with its folder and its ending", found.table.path,
           row.line, name, pictures_.paths()[named[0]], pictures_.paths()[named[1]]);
    }
    return named.empty() ? std::nullopt : std::optional(named[0]);
  }

  const FolderTree& top_;
  TableUse use_;
  const LabelTable& choice_;
  bool as_written_;
  Names& notes_;
  PictureIndex pictures_;
};

/// Tables lie at the top, in a split's folder, or in a folder with none of the pictures or all of them.
std::vector<const FolderTree*> places_of_tables(const FolderTree& top) {
  std::vector<const FolderTree*> places = {&top};
  for (const FolderTree& folder : top.folders) {
    if (folder.count == 0 || std::ssize(folder.pictures) == top.count || role_of(folder.name) != Role::none)
      places.push_back(&folder);
  }
  std::erase_if(places, [](const FolderTree* folder) { return folder->tables.empty(); });
  return places;
}

}  // namespace

std::optional<FolderSurvey> survey_by_tables(const FolderTree& top, const FolderOptions& options,
                                             Names& notes, TableUse use) {
  const LabelTable& choice = options.labels;
  const std::vector<const FolderTree*> places = places_of_tables(top);
  if (top.count == 0 || (places.empty() && choice.path.empty())) return std::nullopt;
  const Labeller labeller(top, options, notes, use);
  std::vector<FoundTable> training, tests;
  for (const FolderTree* place : places) labeller.look_in(*place, tests);
  std::ranges::copy_if(tests, std::back_inserter(training),
                       [](const FoundTable& found) { return found.role <= Role::train; });
  std::erase_if(tests, [&](const FoundTable& found) {
    std::error_code ignored;
    return found.role <= Role::train || std::filesystem::equivalent(found.table.path, choice.path, ignored);
  });

  if (!choice.path.empty()) {
    training = {labeller.read_chosen()};
  } else {
    if (training.empty()) training.swap(tests);  // The folder may be a test set by itself.
    if (training.empty()) return std::nullopt;
    const std::string& path = training[0].table.path;
    if (use == TableUse::classes &&
        std::ranges::count(top.filled_folders(), Role::none,
                           [](const FolderTree* folder) { return role_of(folder->name); }) > 1) {
      if (labeller.repeats_folders(training[0])) return std::nullopt;
      throw AmbiguousFolder(
          fmt::format("the classes of {} could be its folders, or labels in {}; choose with --layout classes "
                      "or --labels {}",
                      top.path, path, path));
    }
    if (training.size() > 1)
      throw AmbiguousFolder(fmt::format("both {} and {} have labels for the pictures; choose with --labels",
                                        path, training[1].table.path));
  }

  std::map<Role, LabelledPictures> sets = labeller.label(training[0], {});
  check(!sets.empty(), "{} gives no picture a label", training[0].table.path);
  FolderSurvey survey{.train = std::move(sets.begin()->second)};
  sets.erase(sets.begin());
  const Names classes = survey.train.classes();
  if (options.framing.migration.splits_by_order) {
    survey.test = sets.empty() ? labeller.test_set(tests, classes) : std::move(sets.begin()->second);
    return survey;
  }
  const auto held_out = [&](Role role) -> std::optional<LabelledPictures> {
    if (sets.contains(role)) return std::move(sets[role]);
    std::vector<FoundTable> own = tests;
    std::erase_if(own, [&](const FoundTable& found) { return found.role != role; });
    return labeller.test_set(std::move(own), classes);
  };
  survey.test = held_out(Role::test);
  (survey.test ? survey.validation : survey.test) = held_out(Role::validation);
  return survey;
}

std::optional<LabelledPictures> test_set_by_table(const FolderTree& top, const FolderTree& split,
                                                  const FolderOptions& options, const Names& classes,
                                                  Names& notes) {
  if (top.tables.empty() && split.tables.empty()) return std::nullopt;
  const Labeller labeller(split, options, notes);
  std::vector<FoundTable> found;
  labeller.look_in(split, found);
  labeller.look_in(top, found, role_of(split.name));
  for (FoundTable& each : found) each = {std::move(each.table), Role::test};
  return labeller.test_set(found, classes);
}

}  // namespace wick::data
