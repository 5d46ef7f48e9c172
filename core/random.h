#pragma once

#include <cstdint>

#include <wick/core/tensor.h>

namespace wick {

/// Restarts the calling thread's initial weights and dropout masks. Layers made afterwards get the weights
/// that PyTorch gives after `torch.manual_seed(seed)`. A thread's seed starts as 0.
void manual_seed(uint64_t seed);

/// The calling thread's calls of dropout and of counted noise since manual_seed(), replayed ones included.
/// With the seed they decide the next mask, so a loop that resumes saves and restores them.
int64_t dropout_calls();
void set_dropout_calls(int64_t calls);

/// rand(), randn() and randint() for a shape whose first dimension is the batch. Like Tensor::rand_like(),
/// they draw on the device and are counted. So they can be captured and resumed, and a sample's values are
/// the same for any number of ranks.
Tensor batch_rand(const Shape& shape, const TensorOptions& options = {});
Tensor batch_randn(const Shape& shape, const TensorOptions& options = {});
/// It gives int64, from a range of at most 2^20 numbers.
Tensor batch_randint(int64_t low, int64_t high, const Shape& shape, Device device = Device::cpu);

/// While one lives, the calling thread draws no initial weights. That makes a network in no time, if all its
/// weights are about to be loaded or only their shapes matter. uniform_() and normal_() leave their tensors
/// as they are, so rand() and randn() are like empty(): make nothing meanwhile that won't be loaded.
class SkipInitialization {
 public:
  SkipInitialization();
  ~SkipInitialization();
  SkipInitialization(const SkipInitialization&) = delete;
  SkipInitialization& operator=(const SkipInitialization&) = delete;

 private:
  bool before_;
};

}  // namespace wick
