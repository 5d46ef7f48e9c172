#pragma once

#include <optional>

#include <wick/data/images/originals.h>
#include <wick/data/transform.h>
#include <wick/kernels/batch/batch.h>

namespace wick::data {

/// A transform, checked and shared out between the host and the kernel.
struct Pipeline {
  /// Throws, naming the step, if the transform doesn't suit images of this size and these channels.
  Pipeline(const Transform& transform, kernels::ImageSize size, int channels);

  bool has_host_steps() const { return crop || trivial; }

  /// The part of a picture of this size that the resized crop takes.
  Box drawn_box(int height, int width, const kernels::SampleDraws& draws) const;
  /// Reads a sample, and makes the resized crop that takes the place of its framing.
  Image cut_from(const Originals& originals, const kernels::SampleDraws& draws) const;
  /// Makes the host's other steps.
  Image on_host(Image image, const kernels::SampleDraws& draws) const;

  // The host's steps, in order. It also makes the warps that come before TrivialAugment.
  std::optional<Augmentation> crop;
  kernels::Warps host_warps;
  bool trivial = false;

  kernels::AssembleBatch kernel;  ///< With the arguments that the transform decides.

 private:
  void add(const Augmentation& step);
  void add_warp(const char* name, const Augmentation& step);
};

}  // namespace wick::data
