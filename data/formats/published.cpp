#include <fmt/ranges.h>

#include <cctype>
#include <utility>

#include <wick/data/formats/published.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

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

Dataset load_dataset(const std::string& name, const std::string& path, Split split, int64_t limit) {
  check(limit >= 0, "cannot limit {} to {} samples", name, limit);
  for (const auto& [known, read] : kReaders) {
    if (name == known) return read({name, path.empty() ? "." : path, split, limit});
  }
  throw Error(
      fmt::format("there is no data set \"{}\"; there are {}", name, fmt::join(dataset_names(), ", ")));
}

std::string plain_name(std::string_view name) {
  std::string plain;
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) != 0) plain += static_cast<char>(std::tolower(letter));
  }
  return plain;
}

void check_label(const std::string& path, int64_t sample, int64_t label, int64_t classes) {
  check(label >= 0 && label < classes, "{} gives sample {} the label {}, but labels go from 0 to {}", path,
        sample, label, classes - 1);
}

}  // namespace wick::data
