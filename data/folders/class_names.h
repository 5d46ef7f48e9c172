#pragma once

// What a label means, and when two names are one class.

#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>

#include <wick/data/folders/survey.h>

namespace wick::data {

/// The class that a table's cell names: "1" for "1.0", with accents composed. It is empty for a cell that
/// says that the label is missing, such as "NA".
std::string class_in_cell(const std::string& cell);

/// Finds a model's classes by their names, however accents and whole numbers are written.
class ClassIndex {
 public:
  explicit ClassIndex(const Names& classes);

  std::optional<int64_t> find(const std::string& name) const;

 private:
  std::unordered_map<std::string, int64_t> labels_;
};

/// The first two names that differ only in capitals, in the width of their letters or in a final period, if
/// there are any.
std::optional<std::pair<std::string, std::string>> nearly_equal_names(const Names& names);

/// A list's items, without the brackets and quotes that Python or JSON would put around them.
std::set<std::string> items_in_label(const std::string& label, const char* separators);

/// Throws if two labels of more than one letter are nearly equal. `description` says whose they are.
void check_spelled_alike(const Names& labels, const std::string& description);

/// Throws if a table's labels look like measurements, like lists of several labels, or like slips of one.
void check_labels_are_classes(const LabelledPictures& set);

}  // namespace wick::data
