#include <cstdlib>
#include <filesystem>
#include <fstream>

#include <wick/kernels/runtime/check.h>
#include <wick/tests/support/temporary_folder.h>

namespace wick::test {

TemporaryFolder::TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "wick-test-XXXXXX") {
  check(mkdtemp(path_.data()) != nullptr, "cannot make the folder {}", path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

void put_file(const std::string& path, const std::string& bytes) {
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  std::ofstream file(path, std::ios::binary);
  check((file << bytes).flush().good(), "cannot write {}", path);
}

}  // namespace wick::test
