#pragma once

#include <string_view>

#include <wick/data/lazy_dataset.h>
#include <wick/data/loader.h>
#include <wick/kernels/batch/draws.h>

namespace wick::data {

/// What is behind a lazy data set. Its functions run the program's code, and change the thread's seed and
/// modes, so they are for worker threads only.
struct LazySamples {
  ReadSample read;
  LazyOptions options;
  Sample first;  ///< The set's first sample, as it was read.

  /// Reads a sample, checks it against the first, and transforms it.
  Sample sample(const kernels::SampleDraws& draws, const LoaderOptions& loader) const;
  /// The batch of these samples, with dense tensors. `draws` are those of the first.
  NamedTensors batch(const std::vector<Sample>& samples, const kernels::SampleDraws& draws) const;
  /// A batch without samples, whose other sizes are those that this sample would give it.
  NamedTensors empty_batch(const Sample& sample, const kernels::SampleDraws& draws) const;
};

/// Throws if the sample has no tensor of that name.
const Tensor& tensor_named(const Sample& sample, std::string_view name);

/// A tensor that is filled with a padding or a fill value. Throws if its dtype can't hold that.
Tensor filled(const std::string& name, const Shape& shape, double value, const TensorOptions& options);

/// Applies a loader's transform to a sample's image, and moves its masks, boxes and points with it.
Sample transformed(Sample sample, const LazyOptions& options, const LoaderOptions& loader,
                   const kernels::SampleDraws& draws);

}  // namespace wick::data
