#pragma once

// Data sets whose samples a function of the program's own reads, when they are needed.

#include <cstdint>
#include <functional>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include <wick/data/dataset.h>
#include <wick/data/images/image.h>

namespace wick::data {

/// One sample's tensors, which are on the CPU and have no dimension of samples. All samples of a set have the
/// same names, dtypes and numbers of dimensions.
using Sample = NamedTensors;

/// A sample's source of randomness. It depends only on the transform's seed, the epoch and the sample's
/// position in it.
using Random = std::mt19937_64;

/// Names a tensor whose size differs between samples. A batch has it padded at the end to its longest
/// sample's size, and has the samples' own sizes as "<name>_lengths": int64 [N], or [N, dims] for several.
///
/// Each rank pads its own batch. So a model gives one rank's result on several only if padding doesn't change
/// what it computes, as with masked attention and ignored labels. Dropout's masks are then the same only
/// where the padded dimension follows the samples' directly. For other models, give a `multiple` that no
/// sample exceeds.
struct Padding {
  std::string name;
  double value = 0;
  std::vector<int> dims = {0};  ///< The dimensions of a sample's tensor that may differ.
  int64_t multiple = 1;         ///< The padded sizes are rounded up to a multiple of this.
};

/// Names a tensor [..., H, W] of any dtype, which moves with the image and takes the nearest pixel.
struct Mask {
  std::string name;
  double fill = 0;  ///< For the pixels that come from outside the image, such as an ignored label.
};

/// The steps of a transform that move the image's pixels also move its masks, boxes and points. A flip
/// doesn't exchange the rows of left and right key points, and random_shift() makes no second box or point
/// for what shows twice. trivial_augment() is refused beside masks, boxes or points, and mixup() and cutmix()
/// for all lazy sets.
struct LazyOptions {
  /// Names the uint8 [C, H, W] tensor that a loader's transform applies to. A batch has it normalized.
  std::string image;
  std::vector<Mask> masks;
  /// Name tensors [..., 4] of left, top, right and bottom, and tensors [..., 2] of x and y, which move with
  /// the image and become float32. They count pixels from the image's top left corner, so the first pixel's
  /// centre is (0.5, 0.5). A box is cut off at the image's border, and is all zeros if nothing of it is left.
  /// A point may end up outside.
  std::vector<std::string> boxes, points;
  /// Brings the images to one size before the transform, unless that begins with a random_resized_crop().
  std::optional<Framing> framing;

  std::vector<Padding> padding;
  /// Makes a batch of one or more transformed samples, in place of collate(). The batch's first tensor must
  /// have a row for each sample. Like the set's own function, it is called from several threads at once.
  std::function<NamedTensors(const std::vector<Sample>& samples)> collate;

  std::vector<std::string> classes;  ///< Optional. A recipe's model is told how many there are.
  /// Optional. The set's checksum covers only this and its first sample, since the rest would take too long.
  uint32_t checksum = 0;
  /// Promises that all full batches have the same shapes, so that a GPU can replay its steps as a graph.
  bool same_shapes = false;
};

using ReadSample = std::function<Sample(int64_t index, Random& random)>;

/// A set of `size` samples, as a PyTorch Dataset with a `__getitem__`. This reads the first, and loaders read
/// the others ahead of their use. `read` is called in any order, on threads of wick's, and on several at once
/// unless the loader has no workers. Tensor::rand() and its kin are seeded there as `random` is. What it
/// throws reaches Loader::next() nested in an Error that names the sample.
///
/// A loader reads up to four batches ahead, and can't be captured. A rank whose batch is empty still gets
/// every name, with its dtype and dimensions.
Dataset lazy_dataset(int64_t size, ReadSample read, LazyOptions options = {});
Dataset lazy_dataset(int64_t size, std::function<Sample(int64_t index)> read, LazyOptions options = {});

/// Stacks the samples' tensors of each name, and pads those that `padding` names.
NamedTensors collate(const std::vector<Sample>& samples, const std::vector<Padding>& padding = {});

/// A picture as uint8 [C, H, W], without a copy.
Tensor image_tensor(Image image);

}  // namespace wick::data
