#pragma once

#include <wick/core/counter.h>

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
};

/// The calling thread's generator. Its seed starts as 0.
Generator& generator();

}  // namespace wick
