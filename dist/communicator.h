#pragma once

#include <cstdint>

#include <wick/core/tensor.h>

namespace wick::dist {

enum class Reduction : uint8_t { sum, average, max };

/// The ranks of a job, and the collectives among them. All ranks make the same calls in the same order, on
/// dense tensors. A collective on the host has ended when it returns. One on the GPU is ordered with the
/// compute stream, both before and after, and the host doesn't wait.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Reduces in place.
  virtual void all_reduce(const Tensor& tensor, Reduction reduction) = 0;

  /// Fills `all`, of size() times the elements of `own`, with each rank's in turn.
  virtual void all_gather(const Tensor& own, const Tensor& all) = 0;
};

}  // namespace wick::dist
