#pragma once

// What the readers of published data sets share.

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <wick/data/dataset.h>

namespace wick::data {

/// load_dataset()'s arguments.
struct Request {
  std::string name;
  std::filesystem::path folder;
  Split split;
  int64_t limit;
};

Dataset read_mnist(const Request& request);
Dataset read_fashion_mnist(const Request& request);
Dataset read_cifar10(const Request& request);
Dataset read_cifar100(const Request& request);

/// The letters and digits of a path's last name, in lower case: "fashionmnist" for "data/Fashion-MNIST".
std::string plain_name(const std::filesystem::path& path);

/// Where a set may lie, outermost first: the folder, and those up to three deep in it that are called "raw"
/// or mention the family, such as "mnist". Others aren't entered, since they may hold millions of files.
std::vector<std::filesystem::path> folders_to_search(const std::filesystem::path& folder,
                                                     std::string_view family);

bool is_file(const std::filesystem::path& path);

/// Throws, naming the file, unless the label is one of so many classes.
void check_label(const std::string& path, int64_t sample, int label, size_t classes);

}  // namespace wick::data
