#include <nlohmann/json.hpp>

#include <filesystem>

#include <wick/data/file.h>
#include <wick/data/formats/json_file.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {

nlohmann::json read_object(const std::string& path, uintmax_t most_bytes) {
  std::error_code error;
  const uintmax_t bytes = std::filesystem::file_size(path, error);
  check(error || bytes <= most_bytes, "{} is past the limit of {} bytes", path, most_bytes);
  const auto shallow = [&](int depth, auto /*event*/, auto& /*value*/) {
    check(depth < 32, "{} is nested too deeply", path);
    return true;
  };
  try {
    nlohmann::json object = nlohmann::json::parse(read_file(path), shallow);
    check(object.is_object(), "{} isn't a JSON object", path);
    return object;
  } catch (const nlohmann::json::exception& problem) {
    fail("{} isn't JSON: {}", path, problem.what());
  }
}

std::set<std::string> shards_in(const std::string& index) {
  std::set<std::string> shards;
  const nlohmann::json listed = read_object(index).value("weight_map", nlohmann::json::object());
  for (const nlohmann::json& file : listed) {
    const std::string name = file.is_string() ? file.get<std::string>() : file.dump();
    check(name.find('/') == std::string::npos && (name.ends_with(".safetensors") || name.ends_with(".bin")),
          "{} names \"{}\", which isn't a safetensors file beside it", index, name);
    shards.insert(name);
  }
  check(!shards.empty(), "{} is JSON, but not an index of sharded weights: it has no \"weight_map\"", index);
  return shards;
}

}  // namespace wick::data
