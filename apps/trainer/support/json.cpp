#include <nlohmann/json.hpp>

#include <cmath>

#include <wick/apps/trainer/support/json.h>

namespace wick::trainer {

std::string to_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::string valid_utf8(const std::string& text) { return Json::parse(to_text(text)); }

double number_or_nan(const Json& json) { return json.is_null() ? NAN : json.get<double>(); }

}  // namespace wick::trainer
