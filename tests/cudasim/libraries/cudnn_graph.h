#pragma once

// cuDNN's graphs of products, pointwise operations, reductions and reshapes, such as its fused attention. The
// real library decides whether it has an engine for one. Here each operation is computed as it is written, so
// a result says what the graph means and not what an engine might make of it.

#include <map>
#include <vector>

#include <wick/tests/cudasim/libraries/cudnn_record.h>

namespace cudasim {

class FusedGraph {
 public:
  /// Takes the addresses and the host's scalars from a variant pack, or refuses.
  FusedGraph(Record::Operations operations, const Record& pack);

  /// Only running work may call it.
  void compute() const;

 private:
  Record::Operations operations_;
  std::map<int64_t, Operand> stored_;  ///< By their tensors' ids, like the next.
  std::map<int64_t, std::vector<float>> scalars_;
};

}  // namespace cudasim
