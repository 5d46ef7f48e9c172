// CIFAR's binary version. A file is a row of records: the labels, then a red, a green and a blue plane.

#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <sstream>

#include <wick/data/formats/input_file.h>
#include <wick/data/formats/published.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/parallel.h>

namespace wick::data {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kSide = 32;
constexpr int64_t kPlane = kSide * kSide;
constexpr int64_t kImageBytes = 3 * kPlane;

constexpr const char* kCifar10Classes = "airplane automobile bird cat deer dog frog horse ship truck";
constexpr const char* kCifar100Classes =
    "apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus butterfly "
    "camel can castle caterpillar cattle chair chimpanzee clock cloud cockroach couch crab crocodile cup "
    "dinosaur dolphin elephant flatfish forest fox girl hamster house kangaroo keyboard lamp lawn_mower "
    "leopard lion lizard lobster man maple_tree motorcycle mountain mouse mushroom oak_tree orange orchid "
    "otter palm_tree pear pickup_truck pine_tree plain plate poppy porcupine possum rabbit raccoon ray "
    "road rocket rose sea seal shark shrew skunk skyscraper snail snake spider squirrel streetcar "
    "sunflower sweet_pepper table tank telephone television tiger tractor train trout tulip turtle "
    "wardrobe whale willow_tree wolf woman worm";

struct Edition {
  const char* archive;
  const char* home;  ///< The folder that the archive unpacks to.
  std::vector<std::string> files;
  int64_t label_bytes;  ///< CIFAR-100 has a coarse label ahead of the fine one.
  const char* classes;
};

std::vector<InputFile> open_files(const Request& request, const Edition& edition) {
  std::string near_miss;
  for (const fs::path& folder : folders_to_search(request.folder, "cifar")) {
    const auto present = [&](const std::string& name) { return is_file(folder / name); };
    const auto missing = std::ranges::find_if_not(edition.files, present);
    if (missing == edition.files.end()) {
      std::vector<InputFile> files;
      files.reserve(edition.files.size());
      for (const std::string& name : edition.files) files.emplace_back(folder / name);
      return files;
    }
    if (std::ranges::any_of(edition.files, present)) {
      near_miss = fmt::format(" ({} lacks {})", folder.string(), *missing);
    } else if (near_miss.empty() && present(fs::path(*missing).stem())) {
      near_miss = fmt::format(" ({} holds the Python version)", folder.string());
    }
  }
  fail("{} is not in {}{}; put {} from {} in {}", request.name, request.folder.string(), near_miss,
       fmt::format("{}", fmt::join(edition.files, ", ")), edition.archive,
       (request.folder / edition.home).string());
}

constexpr auto kInterleave = [](const uint8_t* planes, uint8_t* pixels) {
  for (int64_t pixel = 0; pixel < kPlane; ++pixel) {
    for (int64_t channel = 0; channel < 3; ++channel)
      pixels[3 * pixel + channel] = planes[channel * kPlane + pixel];
  }
};

Dataset read(const Request& request, const Edition& edition) {
  std::vector<InputFile> files = open_files(request, edition);
  const int64_t record_bytes = edition.label_bytes + kImageBytes;
  int64_t count = 0;
  for (const InputFile& file : files) {
    if (file.size() == 0 || file.size() % record_bytes != 0) {
      file.reject(fmt::format("a whole {} file", request.name),
                  fmt::format("it has {} bytes, and a record has {}; it may be cut short", file.size(),
                              record_bytes));
    }
    count += file.size() / record_bytes;
  }
  count = std::min(count, request.limit);

  std::istringstream names(edition.classes);
  std::vector<std::string> classes(std::istream_iterator<std::string>(names), {});
  const Tensor images =
      Tensor::empty({count, 3, kSide, kSide}, {.dtype = DType::uint8, .layout = Layout::channels_last});
  const Tensor labels = Tensor::empty({count}, {.dtype = DType::int64});
  std::vector<uint8_t> record(record_bytes);
  int64_t sample = 0;
  for (InputFile& file : files) {
    for (int64_t in_file = 0; in_file < file.size() / record_bytes && sample < count; ++in_file, ++sample) {
      file.read(record.data(), record_bytes);
      const int label = record[edition.label_bytes - 1];
      check_label(file.path(), in_file, label, classes.size());
      labels.data<int64_t>()[sample] = label;
      kernels::vectorized(kInterleave, &record[edition.label_bytes],
                          images.data<uint8_t>() + sample * kImageBytes);
    }
  }
  return {images, labels, std::move(classes)};
}

}  // namespace

Dataset read_cifar10(const Request& request) {
  std::vector<std::string> files = {"test_batch.bin"};
  if (request.split == Split::train) {
    files = {"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin", "data_batch_4.bin",
             "data_batch_5.bin"};
  }
  return read(request, {.archive = "cifar-10-binary.tar.gz",
                        .home = "cifar-10-batches-bin",
                        .files = files,
                        .label_bytes = 1,
                        .classes = kCifar10Classes});
}

Dataset read_cifar100(const Request& request) {
  const char* file = request.split == Split::train ? "train.bin" : "test.bin";
  return read(request, {.archive = "cifar-100-binary.tar.gz",
                        .home = "cifar-100-binary",
                        .files = {file},
                        .label_bytes = 2,
                        .classes = kCifar100Classes});
}

}  // namespace wick::data
