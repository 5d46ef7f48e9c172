#pragma once

// JSON for the files and outputs that are too flat to need a tree.

#include <map>
#include <string>
#include <vector>

namespace wick::trainer {

/// With U+FFFD for each byte that isn't UTF-8, as paths, class names and tags may have.
std::string valid_utf8(const std::string& text);

/// Quoted, and made valid_utf8().
std::string json_text(const std::string& text);
/// null unless it is finite.
std::string json_number(double value);
std::string json_list(const std::vector<std::string>& texts);
std::string json_list(const std::vector<double>& numbers);

// These throw if the JSON holds anything else.
std::vector<std::string> texts_in(const std::string& json_array);
std::vector<double> numbers_in(const std::string& json_array);
double number_in(const std::string& json);

/// An object's members that are numbers, with NaN for null, and those that are texts.
struct JsonMembers {
  explicit JsonMembers(const std::string& json_object);

  std::map<std::string, double> numbers;
  std::map<std::string, std::string> texts;
};

}  // namespace wick::trainer
