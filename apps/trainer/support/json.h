#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>

namespace wick::trainer {

/// Keeps its members in the order in which they were added.
using Json = nlohmann::ordered_json;

/// JSON's text, on one line unless it is indented. Numbers that aren't finite become null, and bytes that
/// aren't UTF-8, as paths, class names and tags may have, become U+FFFD.
std::string to_text(const Json& json, int indent = -1);

/// A text as to_text() would store it.
std::string valid_utf8(const std::string& text);

/// A number, or NaN for null. Throws Json::exception for anything else.
double number_or_nan(const Json& json);

}  // namespace wick::trainer
