// CIFAR-10 and CIFAR-100. Their two versions have the same file names, but for the binary one's ".bin".

#include <algorithm>
#include <iterator>
#include <sstream>

#include <wick/data/formats/cifar_batch.h>
#include <wick/data/formats/search.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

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

Dataset read_batches(const std::vector<const FoundFile*>& files, const char* class_names, int64_t limit) {
  std::istringstream names(class_names);
  std::vector<std::string> classes(std::istream_iterator<std::string>(names), {});
  std::vector<CifarBatch> batches;
  int64_t count = 0;
  for (const FoundFile* file : files) count += batches.emplace_back(file->open(), std::ssize(classes)).size();
  count = std::min(count, limit);

  const Tensor images = Tensor::empty({count, 3, kCifarSide, kCifarSide},
                                      {.dtype = DType::uint8, .layout = Layout::channels_last});
  const Tensor labels = Tensor::empty({count}, {.dtype = DType::int64});
  int64_t done = 0;
  for (CifarBatch& batch : batches) {
    const int64_t more = std::min(batch.size(), count - done);
    batch.read(more, images.data<uint8_t>() + done * kCifarImageBytes, labels.data<int64_t>() + done);
    done += more;
  }
  return {images, labels, std::move(classes)};
}

Dataset read_cifar(const Request& request, const std::vector<std::string>& names, const char* classes) {
  const bool hundred = request.name == "cifar100";
  const auto promising = [&](const std::string& name) {
    const auto has = [&](const char* part) { return name.find(part) != std::string::npos; };
    return has("cifar") && (!has("cifar10") || has("cifar100") == hundred);
  };
  const auto wanted = [&](const std::string& name) {
    return std::ranges::any_of(names, [&](const std::string& one) {
      return name == plain_name(one) || name == plain_name(one + ".bin");
    });
  };
  const auto read = [&](const std::vector<Shelf>& shelves, std::string& near_miss) -> std::optional<Dataset> {
    for (const Shelf& shelf : shelves) {
      std::vector<const FoundFile*> files;
      files.reserve(names.size());
      for (const std::string& name : names)
        files.push_back(shelf.find({plain_name(name + ".bin"), plain_name(name)}));
      const auto missing = std::ranges::find(files, nullptr);
      if (missing == files.end()) return read_batches(files, classes, request.limit);
      near_miss = fmt::format("{} lacks {}{}", shelf.folder.string(), names[missing - files.begin()],
                              shelf.files.begin()->second.path.extension().string());
    }
    return {};
  };
  const std::string remedy = fmt::format(
      "put cifar-{0}-python.tar.gz or cifar-{0}-binary.tar.gz there, unpacked or not", hundred ? 100 : 10);
  return find_and_read(request, {promising, wanted, read, remedy});
}

}  // namespace

Dataset read_cifar10(const Request& request) {
  if (request.split == Split::test) return read_cifar(request, {"test_batch"}, kCifar10Classes);
  return read_cifar(request, {"data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5"},
                    kCifar10Classes);
}

Dataset read_cifar100(const Request& request) {
  return read_cifar(request, {request.split == Split::train ? "train" : "test"}, kCifar100Classes);
}

}  // namespace wick::data
