#include <nlohmann/json.hpp>

#include <cmath>

#include <wick/apps/trainer/json.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

using Json = nlohmann::json;

std::string dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

template <class T>
T parse_as(const std::string& json, const char* kind) {
  try {
    return Json::parse(json).get<T>();
  } catch (const Json::exception&) {
    fail("{} isn't {}", json_text(json.substr(0, 40)), kind);
  }
}

}  // namespace

std::string valid_utf8(const std::string& text) { return Json::parse(json_text(text)); }

std::string json_text(const std::string& text) { return dump(text); }
std::string json_number(double value) { return std::isfinite(value) ? fmt::format("{}", value) : "null"; }
std::string json_list(const std::vector<std::string>& texts) { return dump(texts); }
std::string json_list(const std::vector<double>& numbers) { return dump(numbers); }

std::vector<std::string> texts_in(const std::string& json_array) {
  return parse_as<std::vector<std::string>>(json_array, "a list of texts");
}

std::vector<double> numbers_in(const std::string& json_array) {
  return parse_as<std::vector<double>>(json_array, "a list of numbers");
}

double number_in(const std::string& json) { return parse_as<double>(json, "a number"); }

JsonMembers::JsonMembers(const std::string& json_object) {
  const Json json = Json::parse(json_object, nullptr, false);
  check(json.is_object(), "it isn't a JSON object");
  for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) {
    if (value.is_string()) texts[key] = value;
    if (value.is_number()) numbers[key] = value;
    if (value.is_null()) numbers[key] = NAN;
  }
}

}  // namespace wick::trainer
