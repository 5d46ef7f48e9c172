#pragma once

#include <cstdint>

#include <wick/kernels/batch/warp.h>
#include <wick/kernels/runtime/count.h>
#include <wick/kernels/runtime/dtype.h>
#include <wick/kernels/runtime/stream.h>

namespace wick::kernels {

constexpr int kMaxImageChannels = 4;

/// torchvision's ToTensor and Normalize. Multiplying by reciprocals would differ from them in the last bit.
WICK_HOST_DEVICE float normalized(uint8_t byte, float mean, float std) {
  return (static_cast<float>(byte) / 255 - mean) / std;
}

/// Gathers, augments and normalizes one rank's batch. All images are N, H, W, C.
struct AssembleBatch {
  static constexpr const char* name = "assemble_batch";

  // The data set, and the order in which this epoch visits it.
  const uint8_t* stored_images = nullptr;
  const int64_t* stored_labels = nullptr;
  const int64_t* order = nullptr;
  int64_t stored_count = 0;
  ImageSize stored_size{};
  int channels = 0;
  bool streamed = false;  ///< Whether `stored_images` are just this batch's, in its order.

  // The batch's samples are at the positions start + rank, start + rank + ranks, ... of the epoch.
  Count epoch;
  Count start;
  int rank = 0;
  int ranks = 1;
  int64_t samples = 0;

  Augmentation augmentations[kMaxAugmentations];
  int augmentation_count = 0;
  uint64_t seed = 0;
  float mean[kMaxImageChannels] = {};
  float std[kMaxImageChannels] = {};

  DType dtype = DType::float32;
  void* images = nullptr;
  int64_t* labels = nullptr;

  void cpu() const;
  void cuda(const Stream& stream) const;

  /// The images' size after so many augmentations; by default, after all.
  WICK_HOST_DEVICE ImageSize size(int steps = kMaxAugmentations) const {
    ImageSize result = stored_size;
    for (int step = 0; step < steps && step < augmentation_count; ++step) {
      result = size_after(augmentations[step], result);
    }
    return result;
  }

  WICK_HOST_DEVICE int64_t position(int64_t sample) const { return start.get() + sample * ranks + rank; }

  /// Which stored sample is at a position. Positions past the end, which padding has, start over.
  WICK_HOST_DEVICE int64_t index_at(int64_t position) const {
    return order[position < stored_count ? position : position % stored_count];
  }

  WICK_HOST_DEVICE const uint8_t* stored_image(int64_t sample, int64_t index) const {
    return stored_images + (streamed ? sample : index) * stored_size.pixels() * channels;
  }

  /// One of the maps of the Warp at a position.
  WICK_HOST_DEVICE PixelMap map_at(int64_t position, int step) const {
    if (step >= augmentation_count) return shifted(size(step), 0, 0);
    const Words bits = draw(seed, Purpose::augmentation, epoch.get(), static_cast<uint32_t>(position), step);
    return drawn_map(augmentations[step], size(step), bits);
  }
};

}  // namespace wick::kernels
