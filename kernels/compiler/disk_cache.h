#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace wick {

/// Cubins in a folder that any number of processes share. A file holds its key and a checksum, so one that is
/// damaged or another key's counts as missing. So does whatever can't be read or written.
class CubinCache {
 public:
  /// The folder is wick/kernels in $XDG_CACHE_HOME, or else in ~/.cache. With neither, nothing is kept.
  CubinCache();

  std::optional<std::string> find(const std::string& key) const;
  void store(const std::string& key, const std::string& cubin) const;

 private:
  std::filesystem::path path_of(const std::string& key) const;

  std::filesystem::path folder_;
};

}  // namespace wick
