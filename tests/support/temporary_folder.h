#pragma once

#include <string>

namespace wick::test {

/// A new folder, removed with all that it holds when the scope ends.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

/// Writes a file, and makes the folders above it.
void put_file(const std::string& path, const std::string& bytes);

}  // namespace wick::test
