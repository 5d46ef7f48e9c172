#pragma once

#include <wick/core/counter.h>
#include <wick/core/tensor.h>
#include <wick/kernels/dropout/dropout.h>

namespace wick {

/// What decides a thread's dropout masks. They are counted rather than streamed: an element's bits are a
/// function of the seed, the call's number, its row in the global batch and its place in the row.
struct Generator {
  Counter seed;
  Counter calls;  ///< The dropout calls so far. A resumed run restores it.
  /// This thread's batches are the rows rank, rank + ranks, ... of the global one.
  /// DistributedDataParallel sets both.
  int rank = 0;
  int ranks = 1;
  bool skips_host_draws = false;  ///< See SkipInitialization.
};

/// The calling thread's generator. Its seed starts as 0.
Generator& generator();

/// Takes the generator's next number for a tensor of this shape, and returns the mask with it. An empty batch
/// takes one too, so that all ranks keep the same count.
kernels::DropoutMask with_next_call(kernels::DropoutMask mask, const Shape& shape);

/// Restarts the stream behind uniform_() and normal_(), and leaves dropout alone.
void seed_host_draws(uint32_t seed);

}  // namespace wick
