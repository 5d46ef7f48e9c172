#pragma once

// A benchmark runs wick's public functions, and the timer picks the kernels of interest out of them by their
// profiler ranges. So what is timed is exactly what ships.

#include <functional>
#include <string>
#include <vector>

#include <wick/core/tensor.h>

namespace wick::bench {

struct Setting {
  Device device = Device::cpu;
  DType dtype = DType::float32;
  bool tiny = false;  ///< Shrinks every problem, to try the benchmarks rather than to time them.

  /// An app's shape, or with `tiny` the same with two samples.
  Shape sized(Shape shape) const {
    if (tiny) shape[0] = 2;
    return shape;
  }

  /// Values from -1 to 1, channels-last.
  Tensor random(const Shape& shape, DType as) const {
    return Tensor::empty(shape, {as, device, Layout::channels_last}).uniform_(-1, 1);
  }
  Tensor random(const Shape& shape) const { return random(shape, dtype); }
};

/// What one pass of a workload runs, and the least that it has to move or compute.
struct Pass {
  std::vector<std::string> kernels;  ///< Their times add up.
  double bytes = 0;
  double flops = 0;  ///< Those of the direct method. If there are any, they count and the bytes don't.
  std::function<void()> peer;  ///< The same by cuDNN or oneDNN, if there is one.
};

struct Workload {
  std::function<void()> run;
  std::vector<Pass> passes;
};

struct Case {
  std::string name;
  std::vector<std::string> passes;  ///< The names of the workload's.
  /// Makes the tensors, runs once, and throws unless the result is right.
  std::function<Workload(const Setting&)> prepare;
  bool float32_only = false;
};

/// Convolutions and matrix products.
void add_product_cases(std::vector<Case>& cases);
/// Activations, pools, dropout, BatchNorm, attention, softmax and the loss.
void add_layer_cases(std::vector<Case>& cases);
/// Tensor arithmetic, batch assembly, optimizers and the step's status.
void add_step_cases(std::vector<Case>& cases);

}  // namespace wick::bench
