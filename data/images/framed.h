#pragma once

// Data sets and inputs of one size, made from pictures of any.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <wick/data/dataset.h>
#include <wick/data/images/originals.h>
#include <wick/data/transform.h>

namespace wick::data {

struct Decoding {
  int workers = 4;  ///< Threads besides the caller's.
  /// A set whose framed pictures fit in this many bytes is decoded once, and held. A larger one streams.
  int64_t memory = int64_t{2} << 30;
};

/// A data set of pictures from anywhere.
Dataset framed_dataset(Originals originals, const Tensor& labels, std::vector<std::string> classes,
                       const Decoding& decoding = {});

/// What a set was made from, or else its own images.
std::shared_ptr<const Originals> originals_of(const Dataset& dataset);

/// The same samples at another size or with other channels, such as CIFAR-10 for a model of 224×224.
Dataset reframe(const Dataset& dataset, const Framing& framing, const Decoding& decoding = {});

/// One sample as a model sees it, before augmentation and normalization. The set may be held or streamed.
Image image_at(const Dataset& dataset, int64_t index);

/// Image files as a model's input: float32 [N, C, size, size], framed and normalized but not augmented.
Tensor load_images(const std::vector<std::string>& paths, const Framing& framing, const Transform& transform,
                   Device device = Device::cpu, int workers = Decoding().workers);

}  // namespace wick::data
