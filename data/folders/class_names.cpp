#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include <wick/data/folders/class_names.h>
#include <wick/data/formats/text_file.h>
#include <wick/data/formats/unicode.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/listing.h>

namespace wick::data {
namespace {

/// The number that is all of a label, with a point or a comma before any fraction.
std::optional<double> number_in_label(std::string label) {
  std::ranges::replace(label, ',', '.');
  double number = 0;
  const char* end = label.data() + label.size();
  const bool is_number =
      !label.empty() && std::from_chars(label.data(), end, number).ptr == end && std::isfinite(number);
  return is_number ? std::optional(number) : std::nullopt;
}

/// A whole number loses its fraction or its exponent. "1.000" and "1,000" stay, since they may be a thousand.
std::string usual_spelling(const std::string& name) {
  const std::optional<double> number = number_in_label(name);
  if (!number || *number != std::floor(*number)) return composed(name);
  if (lowered(name).find("e+") != std::string::npos) return fmt::format("{:.0f}", *number);
  const size_t point = name.find_last_not_of('0');
  const bool has_fraction =
      point != std::string::npos && point > 0 && (name[point] == '.' || name[point] == ',');
  return has_fraction && name.substr(point + 1) != "000" ? name.substr(0, point) : name;
}

/// Classes may be numbers too. But those recur, or else they count from 0 or 1 without a gap.
bool are_measurements(const LabelledPictures& set) {
  constexpr size_t many = 20;
  std::set<double> values;
  size_t pictures = 0;
  for (const auto& [label, paths] : set.by_class) {
    const std::optional<double> value = number_in_label(label);
    if (!value) return false;
    values.insert(*value);
    pictures += paths.size();
  }
  const bool rarely_recur = 2 * values.size() > pictures;
  if (std::ranges::any_of(values, [](double value) { return value != std::floor(value); }))
    return rarely_recur || values.size() > many;
  return rarely_recur && values.size() > many &&
         (*values.begin() < 0 || *values.rbegin() > static_cast<double>(values.size()));
}

/// A label that looks like a list of several, if there is one. A class's name may have several words too, so
/// it must consist of other labels, repeat another in a new order, or add to another among labels that are
/// made of few words.
std::optional<std::string> label_that_lists(const Names& labels, const char* separators) {
  std::map<std::set<std::string>, std::string> by_items;
  std::set<std::string> all_items;
  for (const std::string& label : labels) {
    const std::set<std::string> items = items_in_label(label, separators);
    all_items.insert(items.begin(), items.end());
    if (!by_items.emplace(items, label).second && items.size() > 1) return label;
  }
  for (const auto& [items, label] : by_items) {
    const auto is_label = [&](const std::string& item) { return by_items.contains({item}); };
    const auto adds_to_a_label = [&, &all = items](const std::string& item) {
      std::set<std::string> rest = all;
      rest.erase(item);
      return by_items.contains(rest);
    };
    if (items.size() > 1 &&
        (std::ranges::all_of(items, is_label) ||
         (all_items.size() < labels.size() && std::ranges::any_of(items, adds_to_a_label))))
      return label;
  }
  return std::nullopt;
}

/// In UTF-8, a character's later bytes start with the bits 10.
bool is_one_character(const std::string& name) {
  return std::ranges::count_if(name, [](unsigned char byte) { return byte >> 6 != 2; }) == 1;
}

}  // namespace

std::string class_in_cell(const std::string& cell) {
  // As R, pandas, spreadsheets and databases write it. "None" is a usual name of a class.
  constexpr std::string_view missing[] = {"NA",      "N/A",   "n/a",    "#N/A",  "#DIV/0!",
                                          "#VALUE!", "#REF!", "#NAME?", "#NUM!", "<NA>",
                                          "NaN",     "nan",   "NULL",   "null",  "\\N"};
  return std::ranges::count(missing, cell) > 0 ? "" : usual_spelling(cell);
}

ClassIndex::ClassIndex(const Names& classes) {
  // Weights may have two spellings as classes of their own, so the exact names come first.
  for (int64_t label = 0; label < std::ssize(classes); ++label) labels_.emplace(classes[label], label);
  for (int64_t label = 0; label < std::ssize(classes); ++label)
    labels_.emplace(usual_spelling(classes[label]), label);
}

std::optional<int64_t> ClassIndex::find(const std::string& name) const {
  auto found = labels_.find(name);
  if (found == labels_.end()) found = labels_.find(usual_spelling(name));
  return found == labels_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::pair<std::string, std::string>> nearly_equal_names(const Names& names) {
  std::map<std::string, std::string> by_letters;
  for (const std::string& name : names) {
    std::string letters = case_folded(name);
    if (letters.ends_with('.')) letters.pop_back();
    const std::string& first = by_letters.emplace(letters, name).first->second;
    if (first != name) return std::pair(first, name);
  }
  return std::nullopt;
}

std::set<std::string> items_in_label(const std::string& label, const char* separators) {
  constexpr const char* wrapping = " []{}()'\"";
  std::set<std::string> items;
  for (size_t begin = 0, end = 0; end != std::string::npos; begin = end + 1) {
    end = label.find_first_of(separators, begin);
    std::string item = label.substr(begin, end - begin);
    item.erase(item.find_last_not_of(wrapping) + 1);
    item.erase(0, item.find_first_not_of(wrapping));
    if (!item.empty()) items.insert(std::move(item));
  }
  return items;
}

void check_spelled_alike(const Names& labels, const std::string& description) {
  // "A" and "a" may well be two classes, as in a set of handwritten letters.
  Names words = labels;
  std::erase_if(words, is_one_character);
  if (const auto pair = nearly_equal_names(words)) {
    fail(R"({} have both "{}" and "{}"; spell them alike, or if they are two classes, rename one)",
         description, pair->first, pair->second);
  }
}

void check_labels_are_classes(const LabelledPictures& set) {
  const Names labels = set.classes();
  check_spelled_alike(labels, set.description);
  check(!are_measurements(set),
        "{} look like measurements, with {} values such as {}; estimate them with wick train --task "
        "regression, or if each is a class, put a letter before it",
        set.description, labels.size(), a_few_of(labels, ", ", 3));
  for (const char* separators : {",;|/+&", " "}) {
    const std::optional<std::string> list = label_that_lists(labels, separators);
    check(!list,
          "{} seem to give a picture several labels, as in \"{}\"; learn those with wick train --task "
          "multi-label, or if that is one class, join its words with _",
          set.description, list.value_or(""));
  }
}

}  // namespace wick::data
