#pragma once

#include <mpi.h>

#include <string>
#include <vector>

namespace cudasim {

/// Every rank sends one message to all ranks, over MPI. Nothing in it blocks, so a rank that is absent
/// leaves it unfinished. Exchanges with one tag match in the order in which they start.
class Exchange {
 public:
  Exchange(int rank, int ranks, int tag, std::string message);

  /// Makes what progress it can, and tells whether all messages have gone and come.
  bool finished();

  /// By rank, this one's included.
  const std::vector<std::string>& messages() const { return messages_; }

 private:
  int tag_;
  std::vector<std::string> messages_;
  std::vector<int> unheard_;
  std::vector<MPI_Request> requests_;
};

/// Whether an Exchange can connect ranks so numbered.
bool can_exchange(int rank, int ranks);

}  // namespace cudasim
