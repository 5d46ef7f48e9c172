// A pass over memory often costs more than its arithmetic. So an operation may leave its result unfinished,
// with the means for its reader to do the work on the way. Whoever else reads such a tensor has it computed
// in the plain way first, so it is right wherever it goes.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <wick/core/tensor.h>
#include <wick/kernels/batch_norm/batch_norm.h>
#include <wick/kernels/channels/pixels.h>

namespace wick {

/// Besides the first, each member is for one pair of operations. The functions keep alive all that they read.
struct Unfinished {
  /// Writes the values into memory that is laid out as the result's.
  std::function<void(const Tensor& result)> store;

  /// A convolution on the CPU has yet to run, and can hand its pixels to any sink.
  std::function<void(kernels::PixelSink&)> convolve;
  /// A convolution on the CPU can have the pixels computed as it reads them.
  std::function<std::unique_ptr<kernels::PixelSource>()> source;
  /// That convolution's backward then stores their gradient through this sink.
  std::function<std::unique_ptr<kernels::PixelSink>(void* gradient)> gradient_sink;
  /// A BatchNorm on a GPU has finalized its statistics, and another can apply it to its residual.
  std::function<kernels::BatchNormTerms()> norm;
  /// A LayerNorm can add these two, and store the sum.
  std::vector<Tensor> addends;
};

/// Makes a planned tensor unfinished. For pixels from a source, store() is supplied.
const Tensor& leave_unfinished(const Tensor& planned, Unfinished work);

/// Its members are empty for a finished tensor.
const Unfinished& work_left_in(const Tensor& tensor);

/// Gives the tensor memory, and hands the duty of filling it to the caller.
std::shared_ptr<const Unfinished> take_over_work(const Tensor& tensor);

/// The pixels of channels-last images on the CPU, finished or not.
std::unique_ptr<kernels::PixelSource> pixels_of(const Tensor& images);

}  // namespace wick
