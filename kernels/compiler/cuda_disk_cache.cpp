#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>
#include <zlib.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <sstream>
#include <string_view>

#include <wick/kernels/compiler/disk_cache.h>

namespace wick {
namespace {

/// What a file holds ahead of its cubin. Its length depends only on the key.
std::string file_head(const std::string& key, std::string_view cubin) {
  const uLong checksum = crc32_z(0, reinterpret_cast<const Bytef*>(cubin.data()), cubin.size());
  return fmt::format("{}\n{:016x} {:08x}\n", key, cubin.size(), checksum);
}

/// Empty unless the variable holds an absolute path, as XDG's rules ask.
std::filesystem::path absolute_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value == '/' ? value : "";
}

}  // namespace

CubinCache::CubinCache() {
  if (const auto caches = absolute_variable("XDG_CACHE_HOME"); !caches.empty()) {
    folder_ = caches / "wick/kernels";
  } else if (const auto home = absolute_variable("HOME"); !home.empty()) {
    folder_ = home / ".cache/wick/kernels";
  }
}

std::filesystem::path CubinCache::path_of(const std::string& key) const {
  return folder_ / fmt::format("{:016x}", std::hash<std::string>{}(key));
}

std::optional<std::string> CubinCache::find(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  std::ostringstream stream;
  stream << std::ifstream(path_of(key), std::ios::binary).rdbuf();
  const std::string bytes = std::move(stream).str();
  const size_t head = file_head(key, "").size();
  if (bytes.size() < head) return std::nullopt;
  std::string cubin = bytes.substr(head);
  if (!bytes.starts_with(file_head(key, cubin))) return std::nullopt;
  return cubin;
}

// Each writer has a draft of its own, so ranks need no lock, and the last one's file stays.
void CubinCache::store(const std::string& key, const std::string& cubin) const {
  if (folder_.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  const std::string path = path_of(key);
  std::string draft = path + ".XXXXXX";
  const int file = mkostemp(draft.data(), O_CLOEXEC);
  if (file < 0) return;
  const std::string bytes = file_head(key, cubin) + cubin;
  const bool is_whole = write(file, bytes.data(), bytes.size()) == std::ssize(bytes);
  if (close(file) != 0 || !is_whole || std::rename(draft.c_str(), path.c_str()) != 0) unlink(draft.c_str());
}

}  // namespace wick
