#pragma once

// For programs that use MPI themselves. No other header of wick's includes this one or MPI's.

#include <mpi.h>

#include <memory>

#include <wick/dist/communicator.h>

namespace wick::dist {

/// Makes a communicator of the ranks of `ranks`, all of which must call this. It works on a duplicate, so its
/// messages never meet the program's. The program initializes MPI, and finalizes it after the communicator
/// is gone. Below MPI_THREAD_MULTIPLE, all-reduces advance only inside the communicator's own calls.
///
/// A SyncBatchNorm may wait to be fused, so call synchronize() between it and an MPI call of your own.
std::shared_ptr<Communicator> adopt(MPI_Comm ranks, const CommunicatorOptions& options = {});

}  // namespace wick::dist
