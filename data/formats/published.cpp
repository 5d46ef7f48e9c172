#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include <wick/data/formats/published.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

namespace fs = std::filesystem;

constexpr std::pair<const char*, Dataset (*)(const Request&)> kReaders[] = {
    {"mnist", read_mnist},
    {"fashion-mnist", read_fashion_mnist},
    {"cifar10", read_cifar10},
    {"cifar100", read_cifar100},
};

}  // namespace

std::vector<std::string> dataset_names() {
  std::vector<std::string> names;
  for (const auto& [name, read] : kReaders) names.emplace_back(name);
  return names;
}

Dataset load_dataset(const std::string& name, const std::string& folder, Split split, int64_t limit) {
  check(limit >= 0, "cannot limit {} to {} samples", name, limit);
  for (const auto& [known, read] : kReaders) {
    if (name == known) return read({name, folder.empty() ? "." : folder, split, limit});
  }
  fail("there is no data set \"{}\"; there are {}", name,
       fmt::format("{}", fmt::join(dataset_names(), ", ")));
}

std::string plain_name(const fs::path& path) {
  std::string name;
  for (const unsigned char letter : path.filename().string()) {
    if (std::isalnum(letter) != 0) name += static_cast<char>(std::tolower(letter));
  }
  return name;
}

std::vector<fs::path> folders_to_search(const fs::path& folder, std::string_view family) {
  std::vector<fs::path> folders = {folder};
  size_t searched = 0;
  for (int depth = 0; depth < 3; ++depth) {
    std::vector<fs::path> deeper;
    for (std::error_code unreadable; searched < folders.size(); ++searched) {
      for (const fs::directory_entry& entry : fs::directory_iterator(folders[searched], unreadable)) {
        const std::string name = plain_name(entry);
        const bool promising = name == "raw" || name.find(family) != std::string::npos;
        if (promising && entry.is_directory(unreadable)) deeper.push_back(entry);
      }
    }
    std::ranges::sort(deeper);
    folders.insert(folders.end(), deeper.begin(), deeper.end());
  }
  return folders;
}

bool is_file(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_regular_file(path, unreadable);
}

void check_label(const std::string& path, int64_t sample, int label, size_t classes) {
  check(std::cmp_less(label, classes), "{} gives sample {} the label {}, but labels go from 0 to {}", path,
        sample, label, classes - 1);
}

}  // namespace wick::data
