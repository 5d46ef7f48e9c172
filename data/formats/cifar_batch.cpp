// An image is a red, a green and a blue plane. The binary version is a row of records, each its labels and an
// image. The Python version is a pickled dict of an array of images and lists of labels.

#include <cstring>
#include <optional>

#include <wick/data/formats/cifar_batch.h>
#include <wick/data/formats/pickle.h>
#include <wick/data/formats/published.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/parallel.h>

namespace wick::data {
namespace {

constexpr auto kInterleave = [](const char* planes, uint8_t* pixels) {
  constexpr int64_t plane = kCifarSide * kCifarSide;
  for (int64_t pixel = 0; pixel < plane; ++pixel) {
    for (int64_t channel = 0; channel < 3; ++channel)
      pixels[3 * pixel + channel] = planes[channel * plane + pixel];
  }
};

struct NumpyArray {
  Shape shape;
  std::string_view type;  ///< Such as "u1"; empty if it is big-endian.
  bool by_columns = false;
  std::string_view bytes;
};

NumpyArray numpy_array(const Pickled& value) {
  const auto make = [](const Pickled& shape, const Pickled& dtype, bool by_columns, const Pickled& bytes) {
    return NumpyArray{shape.integers().value_or(Shape()),
                      dtype.state_item(1).text == ">" ? "" : dtype.argument(0).text, by_columns, bytes.text};
  };
  if (value.calls("numpy", "_reconstruct")) {
    return make(value.state_item(1), value.state_item(2), value.state_item(3).integer != 0,
                value.state_item(4));
  }
  if (value.calls("numpy", "_frombuffer")) {  // Under protocol 5.
    return make(value.argument(2), value.argument(1), value.argument(3).text == "F", value.argument(0));
  }
  return {};
}

/// From a list, or from an array as numpy's tools leave them.
std::optional<Shape> pickled_labels(const Pickled& value) {
  const NumpyArray array = numpy_array(value);
  if (array.shape.size() != 1) return value.integers();
  const size_t width = array.type == "u1" ? 1 : array.type == "i4" ? 4 : array.type == "i8" ? 8 : 0;
  if (width == 0) return {};
  Shape labels(array.bytes.size() / width);
  for (size_t index = 0; index < labels.size(); ++index)
    std::memcpy(&labels[index], &array.bytes[index * width], width);
  return labels;
}

}  // namespace

CifarBatch::CifarBatch(InputFile file, int64_t classes) : file_(std::move(file)), classes_(classes) {
  check(file_.size() <= kMaxSetBytes, "{} is past the limit of {} bytes", file_.path(), kMaxSetBytes);
  // No label is as large as a pickle's first byte.
  if (Pickle::starts(file_.first_bytes())) {
    parse_pickle();
    return;
  }
  if (file_.size() == 0 || file_.size() % record_bytes() != 0) {
    file_.reject(fmt::format("a whole CIFAR-{} file", classes),
                 fmt::format("it has {} bytes, and a record has {}; it may be cut short", file_.size(),
                             record_bytes()));
  }
  size_ = file_.size() / record_bytes();
}

/// CIFAR-100 has a coarse label ahead of the fine one.
int64_t CifarBatch::record_bytes() const { return (classes_ == 100 ? 2 : 1) + kCifarImageBytes; }

void CifarBatch::parse_pickle() {
  const std::string& path = file_.path();
  const std::string content = file_.read_all();
  std::string_view unread = content;
  const Pickle pickle(path, unread);

  const char* key = classes_ == 100 ? "fine_labels" : "labels";
  std::optional<Shape> labels = pickled_labels(pickle.root().entry(key));
  check(labels && !labels->empty(), "{} is a pickle, but not of CIFAR-{}: it has no integers under \"{}\"",
        path, classes_, key);
  labels_ = *std::move(labels);
  size_ = std::ssize(labels_);

  const NumpyArray images = numpy_array(pickle.root().entry("data"));
  const Shape expected = {size_, kCifarImageBytes};
  check(
      images.type == "u1" && images.shape == expected && std::ssize(images.bytes) == size_ * kCifarImageBytes,
      "{} has {} labels, but its \"data\" is not a uint8 array {}", path, size_, expected);
  planes_ = images.bytes;
  for (int64_t index = 0; images.by_columns && index < std::ssize(planes_); ++index) {
    planes_[index] = images.bytes[index % kCifarImageBytes * size_ + index / kCifarImageBytes];
  }
}

void CifarBatch::read(int64_t count, uint8_t* pixels, int64_t* labels) {
  const std::string all_planes = std::move(planes_);  // So that the memory goes back with each batch.
  std::string record(record_bytes(), '\0');
  const char* planes = &record[record.size() - kCifarImageBytes];
  for (int64_t sample = 0; sample < count; ++sample) {
    if (labels_.empty()) {
      file_.read(record.data(), std::ssize(record));
      labels[sample] = static_cast<uint8_t>(planes[-1]);
    } else {
      planes = &all_planes[sample * kCifarImageBytes];
      labels[sample] = labels_[sample];
    }
    check_label(file_.path(), sample, labels[sample], classes_);
    kernels::vectorized(kInterleave, planes, pixels + sample * kCifarImageBytes);
  }
}

}  // namespace wick::data
