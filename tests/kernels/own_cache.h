#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include <wick/tests/support/temporary_folder.h>

namespace wick::test {

/// For a scope, compiled kernels are cached in an empty folder.
class OwnCache {
 public:
  OwnCache() {
    if (const char* value = std::getenv(kVariable)) previous_ = value;
    setenv(kVariable, root_.path().c_str(), 1);
  }
  ~OwnCache() { setenv(kVariable, previous_.c_str(), 1); }
  OwnCache(const OwnCache&) = delete;
  OwnCache& operator=(const OwnCache&) = delete;

  std::string path() const { return root_ / "wick/kernels"; }

  std::vector<std::string> files() const {
    std::vector<std::string> found;
    std::error_code missing;
    for (const auto& entry : std::filesystem::directory_iterator(path(), missing))
      found.push_back(entry.path());
    return found;
  }

 private:
  static constexpr const char* kVariable = "XDG_CACHE_HOME";

  TemporaryFolder root_;
  std::string previous_;
};

}  // namespace wick::test
