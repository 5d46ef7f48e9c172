#pragma once

#include <nccl.h>

#include <string>
#include <vector>

namespace cudasim {

/// One rank's part in a collective: the message that it sends to all, and what it makes of theirs.
struct Collective {
  enum class Kind { all_reduce, broadcast, all_gather, reduce_scatter };

  Kind kind;
  const void* input;
  void* output;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t reduction = ncclSum;
  int root = 0;

  /// Refuses what NCCL refuses, and buffers that overlap in any way but its in-place one.
  void check(int rank, int ranks) const;

  /// All that the ranks must agree on.
  std::string description() const;

  std::string message(int rank, int ranks) const;
  void finish(const std::vector<std::string>& messages, int rank, int64_t number) const;
};

}  // namespace cudasim
