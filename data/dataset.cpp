#include <algorithm>

#include <wick/data/checksum.h>
#include <wick/data/dataset.h>
#include <wick/data/images/framed.h>
#include <wick/kernels/batch/batch.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

/// Keeps a stray label from asking for billions of names.
constexpr int64_t kMaxUnnamedClasses = 1'000'000;

void check_images(const Tensor& images) {
  check(images.dtype() == DType::uint8 && images.dim() == 4,
        "data set: the images are {} {}, but must be uint8 [N, C, H, W]", images.dtype(), images.shape());
  const auto fits = [&](int dim, int64_t most) { return images.size(dim) >= 1 && images.size(dim) <= most; };
  check(fits(1, kernels::kMaxImageChannels) && fits(2, kernels::kMaxImageSide) &&
            fits(3, kernels::kMaxImageSide),
        "data set: the images {} must have 1 to {} channels, and sides of 1 to {}", images.shape(),
        kernels::kMaxImageChannels, kernels::kMaxImageSide);
}

/// Returns the number of classes that the labels reach.
int64_t check_labels(const Tensor& labels, int64_t classes) {
  const Tensor on_host = labels.to(Device::cpu);
  int64_t reached = 0;
  for (int64_t sample = 0; sample < labels.numel(); ++sample) {
    const int64_t label = on_host.data<int64_t>()[sample];
    check(label >= 0 && label < classes, "data set: sample {} has the label {}, but labels go from 0 to {}",
          sample, label, classes - 1);
    reached = std::max(reached, label + 1);
  }
  return reached;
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
  labels_ = labels.to(DType::int64).contiguous().to(streams() ? labels.device() : images.device());
  const int64_t reached = check_labels(labels_, classes_.empty() ? kMaxUnnamedClasses : std::ssize(classes_));
  while (std::ssize(classes_) < reached) classes_.push_back(std::to_string(classes_.size()));
}

Shape Dataset::shape() const {
  if (!streams()) return images_.shape();
  const Framing& framing = originals_->framing;
  return {size(), framing.channels, framing.size, framing.size};
}

uint32_t Dataset::checksum() const {
  if (streams()) return data::checksum(labels_, originals_->checksum);
  // Viewed in the order in which they are stored, the images need no copy.
  return data::checksum(labels_, data::checksum(images_.permute({0, 2, 3, 1})));
}

Dataset Dataset::to(Device device) const {
  Dataset moved = *this;
  if (!streams()) moved.images_ = images_.permute({0, 2, 3, 1}).to(device).permute({0, 3, 1, 2});
  moved.labels_ = labels_.to(device);
  return moved;
}

Dataset Dataset::first(int64_t count) const {
  check(count >= 0, "data set: cannot keep {} samples", count);
  Dataset part = *this;
  if (!streams()) part.images_ = images_.slice(0, 0, count);
  part.labels_ = labels_.slice(0, 0, count);
  return part;
}

}  // namespace wick::data
