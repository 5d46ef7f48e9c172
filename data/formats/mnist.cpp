// MNIST and Fashion-MNIST, whose files have the same names and format.

#include <algorithm>
#include <array>

#include <wick/data/formats/idx.h>
#include <wick/data/formats/published.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

namespace fs = std::filesystem;

using Opening = std::array<uint8_t, 16>;

/// The first labels of the published files, which tell the sets apart wherever they lie.
constexpr std::pair<const char*, Opening> kOpenings[] = {
    {"mnist", {5, 0, 4, 1, 9, 2, 1, 3, 1, 4, 3, 5, 3, 6, 1, 7}},
    {"mnist", {7, 2, 1, 0, 4, 1, 4, 9, 5, 9, 0, 6, 9, 0, 1, 5}},
    {"fashion-mnist", {9, 0, 0, 3, 0, 2, 7, 2, 5, 5, 0, 9, 5, 5, 7, 9}},
    {"fashion-mnist", {9, 2, 1, 1, 6, 1, 4, 6, 5, 7, 4, 5, 7, 3, 4, 1}},
};

/// Which set a file of labels is from; empty if it isn't a published one.
std::string set_by_content(const fs::path& labels) {
  try {
    const Tensor first = IdxFile(labels, 1).read(Opening().size());
    const uint8_t* bytes = first.data<uint8_t>();
    for (const auto& [name, opening] : kOpenings) {
      if (std::equal(bytes, bytes + first.numel(), opening.begin(), opening.end())) return name;
    }
    return {};
  } catch (const Error&) {
    return {};  // A bad file is reported if it turns out to be the one to read.
  }
}

/// Which set a folder is named after; empty if none.
std::string set_by_name(const fs::path& folder) {
  const fs::path whole = (fs::absolute(folder) / "").lexically_normal().parent_path();
  const std::string name = plain_name(plain_name(whole) == "raw" ? whole.parent_path() : whole);
  if (name.find("mnist") == std::string::npos) return {};
  if (name.find("fashion") != std::string::npos || name.starts_with("fmnist")) return "fashion-mnist";
  for (const char* other : {"kmnist", "emnist", "qmnist", "notmnist"}) {
    if (name.starts_with(other)) return other;
  }
  return "mnist";
}

/// A file such as train-images-idx3-ubyte under any name that it goes by; empty if it isn't in the folder.
fs::path find_file(const fs::path& folder, const std::string& name) {
  std::string dotted = name;
  dotted[name.find("-idx")] = '.';
  for (const std::string& spelling : {name, dotted}) {
    // Kaggle puts each file in a folder of the file's name.
    for (const fs::path& path : {folder / spelling, folder / (spelling + ".gz"), folder / name / spelling}) {
      if (is_file(path)) return path;
    }
  }
  return {};
}

Dataset read_pair(const std::string& images_path, const std::string& labels_path, int64_t limit,
                  std::vector<std::string> classes) {
  IdxFile images(images_path, 3);
  IdxFile labels(labels_path, 1);
  check(images.shape()[1] == 28 && images.shape()[2] == 28, "{} holds images of {}x{}, not 28x28",
        images_path, images.shape()[1], images.shape()[2]);
  check(images.shape()[0] == labels.shape()[0], "{} holds {} images, but {} holds {} labels", images_path,
        images.shape()[0], labels_path, labels.shape()[0]);
  const Tensor values = labels.read(limit);
  for (int64_t sample = 0; sample < values.numel(); ++sample) {
    check_label(labels_path, sample, values.data<uint8_t>()[sample], classes.size());
  }
  return {images.read(limit).unsqueeze(1), values, std::move(classes)};
}

/// `home` is torchvision's folder for the set.
Dataset read(const Request& request, const char* home, std::vector<std::string> classes) {
  const std::string stem = request.split == Split::train ? "train" : "t10k";
  const std::string images_name = stem + "-images-idx3-ubyte";
  const std::string labels_name = stem + "-labels-idx1-ubyte";

  // A folder that is known to hold the set comes before one that only might.
  std::vector<std::pair<fs::path, fs::path>> known, unmarked;
  std::string near_miss;
  for (const fs::path& folder : folders_to_search(request.folder, "mnist")) {
    const fs::path images = find_file(folder, images_name);
    const fs::path labels = find_file(folder, labels_name);
    if (images.empty() && labels.empty()) continue;
    std::string set = set_by_content(labels);
    if (set.empty()) set = set_by_name(folder);

    if (!set.empty() && set != request.name) {
      if (near_miss.empty()) near_miss = fmt::format(" ({} holds {})", folder.string(), set);
    } else if (images.empty() || labels.empty()) {
      near_miss = fmt::format(" ({} lacks {})", folder.string(), images.empty() ? images_name : labels_name);
    } else {
      (set.empty() ? unmarked : known).emplace_back(images, labels);
    }
  }
  if (!known.empty() || !unmarked.empty()) {
    const auto& [images, labels] = known.empty() ? unmarked.front() : known.front();
    return read_pair(images, labels, request.limit, std::move(classes));
  }
  fail("{} is not in {}{}; put {} and {}, gzipped or not, in {}", request.name, request.folder.string(),
       near_miss, images_name, labels_name, (request.folder / home / "raw").string());
}

}  // namespace

Dataset read_mnist(const Request& request) {
  return read(request, "MNIST", {"0", "1", "2", "3", "4", "5", "6", "7", "8", "9"});
}

Dataset read_fashion_mnist(const Request& request) {
  return read(request, "FashionMNIST",
              {"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag",
               "Ankle boot"});
}

}  // namespace wick::data
