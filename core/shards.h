#pragma once

// What a sharded optimizer needs of the ranks that average its gradients.

#include <cstdint>
#include <memory>
#include <vector>

#include <wick/core/ranks.h>
#include <wick/core/tensor.h>

namespace wick {

/// A run of a parameter's elements, counted in the order in which they lie in memory.
struct ElementRange {
  int64_t begin = 0, end = 0;

  int64_t length() const { return end - begin; }
};

/// A division of parameters' elements among ranks. Each element has one owner, which never changes, and
/// backward leaves the mean gradient only there.
class Shards {
 public:
  /// Ranges begin at multiples of this, and end at one or where their parameter does.
  static constexpr int64_t kGranule = 16;

  virtual ~Shards() = default;

  virtual Ranks& ranks() const = 0;
  virtual int rank() const = 0;

  /// Whether a parameter has been given to a sharded optimizer.
  virtual bool divides(const Tensor& parameter) const = 0;
  /// This rank's elements of a parameter, in order.
  virtual std::vector<ElementRange> own_ranges(const Tensor& parameter) const = 0;
  /// A collective that gives all ranks the owners' values of these parameters' slices in their arenas.
  virtual void gather_values(const std::vector<Tensor>& parameters) const = 0;
};

/// Whatever averages parameters' gradients across ranks. A dist::DistributedDataParallel is one.
class GradientAverager {
 public:
  virtual ~GradientAverager() = default;

  /// Divides these parameters among the ranks from now on. With one rank, it returns null.
  virtual std::shared_ptr<Shards> divide(const std::vector<Tensor>& parameters) = 0;
};

}  // namespace wick
