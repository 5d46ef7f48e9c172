#pragma once

// From a graph of cuDNN's operations to plans that run it.

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include <wick/kernels/cudnn/cuda_descriptor.h>
#include <wick/kernels/runtime/dtype.h>

namespace wick::kernels::cudnn {

/// The handle of the thread's lane, set to that lane's stream. A handle from the pool may have last had a
/// stream that is gone.
cudnnHandle_t handle();

cudnnDataType_t type_of(DType dtype);

/// Each tensor's address, at the index of its id. It is null for an id that the graph doesn't use.
using Addresses = std::vector<const void*>;

/// One of cuDNN's engines, set up for a graph.
struct Plan {
  std::shared_ptr<const Descriptor> descriptor;
  size_t workspace_bytes;

  /// Queues it on the thread's stream. Even a plan that cuDNN has accepted may throw here.
  void execute(const Addresses& addresses, void* workspace) const;
};

struct EngineChoice {
  DType dtype;                 ///< Of the operands.
  bool deterministic = false;  ///< Only repeatable engines, and no TF32.
  /// If it is given, plans share the kernels that cuDNN compiles with those of graphs of other sizes.
  const Descriptor* kernel_cache = nullptr;
};

/// Offers plans for the thread's GPU, in the order of cuDNN's heuristics, until `take` returns true. Returns
/// whether there was any to offer.
bool offer_engines(const Descriptor& graph, const EngineChoice& choice,
                   const std::function<bool(const Plan&)>& take);

}  // namespace wick::kernels::cudnn
