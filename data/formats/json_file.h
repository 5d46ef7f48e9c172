#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <set>
#include <string>

#include <wick/kernels/runtime/check.h>

namespace wick::data {

/// Reads a file that must hold a JSON object.
nlohmann::json read_object(const std::string& path, uintmax_t most_bytes = 16 << 20);

/// An object's member as a T. Unlike the JSON library's own errors, this one names the key.
template <class T, class Json>
T member(const Json& object, const char* key) {
  check(object.contains(key), "it has no \"{}\"", key);
  try {
    return object[key].template get<T>();
  } catch (const typename Json::type_error&) {
    fail("its \"{}\" can't be {:.60}", key, object[key].dump(-1, ' ', true));
  }
}

/// The same for a member that may be absent.
template <class T, class Json>
T member(const Json& object, const char* key, T usual) {
  return object.contains(key) ? member<T>(object, key) : usual;
}

constexpr const char* kShardIndex = "model.safetensors.index.json";

/// The names of the files, beside the index, among which sharded weights are divided.
std::set<std::string> shards_in(const std::string& index);

}  // namespace wick::data
