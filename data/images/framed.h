#pragma once

// Data sets and inputs of one size, made from pictures of any.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <wick/data/dataset.h>
#include <wick/data/images/image.h>
#include <wick/data/transform.h>

namespace wick::data {

/// Where a data set's pictures come from, when they have sizes of their own or don't fit in memory.
struct Originals {
  /// Gives the picture of a sample, the same one each time. It is called in any order, and from several
  /// threads at once unless there are no workers. The set and its loaders keep it, and may call it for as
  /// long as they live. What it throws reaches whoever needed that picture: framed_dataset(), or
  /// Loader::next().
  std::function<Image(int64_t index)> read;
  Framing framing;
  /// Optional. In a streamed set's checksum it stands for the pixels, which would take too long to read.
  uint32_t checksum = 0;
  /// Optional: each picture's file.
  std::vector<std::string> paths;
  /// Optional: gives the part of a picture that `choose` picks from its height and width. It is for formats
  /// in which that is quicker than reading the whole.
  std::function<Image(int64_t index, const std::function<Box(int height, int width)>& choose)> read_part = {};
};

struct Decoding {
  int workers = 4;  ///< Threads besides the caller's. A Loader has its own.
  /// A set whose framed pictures fit in this many bytes is decoded once, and held. A larger one streams.
  int64_t memory = int64_t{2} << 30;
};

/// A data set of pictures from anywhere, one for each of the integer `labels` [N]. Without names, the classes
/// are "0", "1", ... up to the largest label.
Dataset framed_dataset(Originals originals, const Tensor& labels, std::vector<std::string> classes = {},
                       const Decoding& decoding = {});

/// The same samples at another size or with other channels, such as CIFAR-10 for a model of 224×224.
/// A lazy set gets this framing in place of its own.
Dataset reframe(const Dataset& dataset, const Framing& framing, const Decoding& decoding = {});

/// One sample as a model sees it, before augmentation and normalization. The set may be held or streamed.
Image image_at(const Dataset& dataset, int64_t index);

/// Image files as a model's input: float32 [N, C, size, size], framed and normalized but not augmented.
Tensor load_images(const std::vector<std::string>& paths, const Framing& framing, const Transform& transform,
                   Device device = Device::cpu, int workers = Decoding().workers);

}  // namespace wick::data
