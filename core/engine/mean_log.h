#pragma once

#include <map>
#include <vector>

#include <wick/core/split_step.h>

namespace wick::autograd {

/// For a scope, keeps the counted means that the thread computes, and finds how much of a value comes from
/// each. A report over several batches needs that, since it must weigh each such part by its own count.
///
/// If it begins without gradients, operations on those means are recorded all the same. They are only a few,
/// on single numbers.
class MeanLog {
 public:
  MeanLog();
  ~MeanLog();
  MeanLog(const MeanLog&) = delete;
  MeanLog& operator=(const MeanLog&) = delete;

  struct Part {
    Tensor value;  ///< A counted mean, times the factor that it has in the whole.
    Tensor count;
  };
  /// The parts of the mean of `values`, in the order in which their means were computed.
  std::vector<Part> parts_of(const Tensor& values) const;

  /// Call this before a backward frees a loss's graph, so that its parts can still be found.
  void remember(const Tensor& loss);

  /// Adds a mean to the thread's log, if it has one, and returns the mean.
  static Tensor note(Tensor mean, MeanCount count);
  /// Whether the thread's log wants an operation on these inputs recorded, though gradients are off.
  static bool follows(const std::vector<Tensor>& inputs);

  /// Whether the thread's log is older than a tensor's memory. Only then does it follow a change to that.
  static bool is_within(const Tensor& tensor);

 private:
  /// By the number of each mean.
  using Parts = std::map<size_t, Tensor>;

  /// A mean, or a remembered loss.
  struct Known {
    Tensor value;
    Parts parts;
    bool is_mean;
    uint64_t version;  ///< Of its memory.
  };

  void add_known(const Tensor& value, Parts parts, bool is_mean);
  const Known* same_memory_as(const Tensor& values) const;
  std::vector<const Known*> known_behind(const Tensor& values) const;
  Parts split(const Tensor& values) const;

  std::vector<MeanCount> counts_;
  std::vector<Known> known_;
  bool follows_;
  uint64_t first_storage_;
  MeanLog* outer_;
};

}  // namespace wick::autograd
