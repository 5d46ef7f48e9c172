#include <algorithm>

#include <wick/data/checksum.h>
#include <wick/data/dataset.h>
#include <wick/data/images/framed.h>
#include <wick/data/lazy_samples.h>
#include <wick/kernels/batch/batch.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

/// Keeps a stray label from asking for billions of names.
constexpr int64_t kMaxUnnamedClasses = 1'000'000;

void check_images(const Tensor& images) {
  check(images.dtype() == DType::uint8 && images.dim() == 4,
        "data set: the images are {} {}, but must be uint8 [N, C, H, W]; tensor_dataset() takes any tensors",
        images.dtype(), images.shape());
  const auto fits = [&](int dim, int64_t most) { return images.size(dim) >= 1 && images.size(dim) <= most; };
  check(fits(1, kernels::kMaxImageChannels) && fits(2, kernels::kMaxImageSide) &&
            fits(3, kernels::kMaxImageSide),
        "data set: the images {} must have 1 to {} channels, and sides of 1 to {}", images.shape(),
        kernels::kMaxImageChannels, kernels::kMaxImageSide);
}

bool holds_class_numbers(const Tensor& labels) {
  return labels.dtype() == DType::int64 && labels.dim() == 1 &&
         std::ranges::all_of(labels.to_vector(),
                             [](double label) { return label >= 0 && label < kMaxUnnamedClasses; });
}

/// Checks the labels against the classes. Without any, it names those that the labels reach.
std::vector<std::string> checked_classes(const Tensor& labels, std::vector<std::string> classes) {
  const int64_t count = classes.empty() ? kMaxUnnamedClasses : std::ssize(classes);
  const Tensor on_host = labels.to(Device::cpu);
  for (int64_t sample = 0; sample < labels.numel(); ++sample) {
    const int64_t label = on_host.data<int64_t>()[sample];
    check(label >= 0 && label < count, "data set: sample {} has the label {}, but labels go from 0 to {}",
          sample, label, count - 1);
    while (std::ssize(classes) <= label) classes.push_back(std::to_string(classes.size()));
  }
  return classes;
}

}  // namespace

Dataset::Dataset(const Tensor& images, const Tensor& labels, std::vector<std::string> classes)
    : Dataset(nullptr, images, labels, std::move(classes)) {}

Dataset::Dataset(std::shared_ptr<const Originals> originals, const Tensor& images, const Tensor& labels,
                 std::vector<std::string> classes)
    : originals_(std::move(originals)), classes_(std::move(classes)) {
  if (images.defined() || !originals_) {
    check_images(images);
    images_ = images.contiguous(Layout::channels_last);
  }
  const int64_t count = streams() ? labels.numel() : images.size(0);
  check(!is_floating(labels.dtype()) && labels.shape() == Shape{count},
        "data set: the labels are {} {}, but must be {} integers, one for each image", labels.dtype(),
        labels.shape(), count);
  size_ = count;
  labels_ = labels.to(DType::int64).contiguous().to(streams() ? labels.device() : images.device());
  classes_ = checked_classes(labels_, std::move(classes_));
}

Dataset tensor_dataset(const NamedTensors& tensors, std::vector<std::string> classes) {
  check(!tensors.empty(), "tensor_dataset: there are no tensors");
  Dataset set;
  for (const auto& [name, tensor] : tensors) {
    check(tensor.defined() && tensor.dim() > 0, "tensor_dataset: \"{}\" has no dimension of samples", name);
    check(std::ranges::count(tensors, name, &NamedTensor::name) == 1,
          "tensor_dataset: two tensors are called \"{}\"", name);
    check(tensor.size(0) == tensors[0].tensor.size(0),
          "tensor_dataset: \"{}\" has {} samples, but \"{}\" has {}", name, tensor.size(0), tensors[0].name,
          tensors[0].tensor.size(0));
    set.tensors_.push_back({name, tensor.detach().contiguous(tensor.options().layout)});
    if (name == "labels" && holds_class_numbers(tensor)) set.labels_ = set.tensors_.back().tensor;
  }
  set.size_ = tensors[0].tensor.size(0);
  check(set.labels_.defined() || classes.empty(),
        "tensor_dataset: classes need a tensor called \"labels\", with an int64 from 0 up for each sample");
  if (set.labels_.defined()) set.classes_ = checked_classes(set.labels_, std::move(classes));
  return set;
}

Shape Dataset::shape() const {
  if (!tensors_.empty()) {
    Shape shape = tensors_[0].tensor.shape();
    shape[0] = size_;
    return shape;
  }
  if (!streams()) return images_.shape();
  const Framing& framing = originals_->framing;
  return {size(), framing.channels, framing.size, framing.size};
}

uint32_t Dataset::checksum() const {
  if (!tensors_.empty()) return data::checksum(tensors_, lazy_ ? lazy_->options.checksum : 0);
  if (streams()) return data::checksum(labels_, originals_->checksum);
  // Viewed in the order in which they are stored, the images need no copy.
  return data::checksum(labels_, data::checksum(images_.permute({0, 2, 3, 1})));
}

Dataset Dataset::to(Device device) const {
  Dataset moved = *this;
  for (NamedTensor& each : moved.tensors_) each.tensor = each.tensor.to(device);
  if (images_.defined()) moved.images_ = images_.permute({0, 2, 3, 1}).to(device).permute({0, 3, 1, 2});
  if (labels_.defined()) moved.labels_ = labels_.to(device);
  return moved;
}

Dataset Dataset::first(int64_t count) const {
  check(count >= 0, "data set: cannot keep {} samples", count);
  Dataset part = *this;
  part.size_ = std::min(count, size_);
  for (NamedTensor& each : part.tensors_) each.tensor = each.tensor.slice(0, 0, count);
  if (images_.defined()) part.images_ = images_.slice(0, 0, count);
  if (labels_.defined()) part.labels_ = labels_.slice(0, 0, count);
  return part;
}

}  // namespace wick::data
