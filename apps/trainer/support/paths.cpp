#include <filesystem>

#include <wick/apps/trainer/support/paths.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {

namespace fs = std::filesystem;

bool exists(const std::string& path) {
  std::error_code unreadable;
  return fs::exists(path, unreadable);
}

bool is_folder(const std::string& path) {
  std::error_code unreadable;
  return fs::is_directory(path, unreadable);
}

std::string find_run_folder(const std::string& folder, const std::function<bool(const std::string&)>& fits) {
  if (fits(folder)) return folder;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
    const std::string name = entry.path().filename();
    const bool is_of_sweep =
        name.starts_with("seed") || (name.starts_with("batch") && name.find("-lr") != std::string::npos);
    if (!is_of_sweep) continue;
    if (std::string found = find_run_folder(entry.path(), fits); !found.empty()) return found;
  }
  return "";
}

void make_folder(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  check(!error, "can't make the folder {}: {}", path, error.message());
}

}  // namespace wick::trainer
