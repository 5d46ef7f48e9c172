#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include <wick/core/engine/arena.h>
#include <wick/core/shards.h>
#include <wick/dist/communicator.h>

namespace wick::dist {

/// Cuts arenas into buckets, of each of which every rank owns an equal part. An optimizer's state follows
/// these parts, so they cover frozen parameters too, and stay when those thaw.
///
/// NCCL scatters and gathers only equal parts. So a bucket ends at the last multiple of the ranks' granules,
/// and hands the few elements after that on to the next. Where there is no next one, they form a *tail*,
/// which the last rank owns.
class BucketShards final : public Shards {
 public:
  struct Bucket {
    std::shared_ptr<Arena> arena;
    ElementRange elements;
    bool is_tail = false;
  };

  /// The buckets from `first` up to, but without, `last`.
  struct Buckets {
    int first = 0, last = 0;
  };

  /// The parameters come in the order of their places. A bucket closes once it has `bucket_elements`, and
  /// before a frozen parameter of more than `small_elements`, so that this needn't travel.
  BucketShards(const std::vector<Tensor>& parameters, std::shared_ptr<Communicator> communicator,
               int64_t bucket_elements, int64_t small_elements);

  const std::vector<Bucket>& buckets() const { return buckets_; }
  /// Those that hold some of a parameter's elements.
  Buckets buckets_of(const Tensor& parameter) const { return entry_of(parameter).buckets; }

  /// Makes divides() true of these. Throws, having changed nothing, if one is unknown or has been given
  /// before.
  void give_to_optimizer(const std::vector<Tensor>& parameters);

  /// Turns a gradient whose mean only the owners have into ranks' parts of which that is the mean, so that a
  /// backward can add to it.
  void spread_gradient(const Tensor& parameter) const;

  Ranks& ranks() const override { return *communicator_; }
  int rank() const override { return communicator_->rank(); }
  bool divides(const Tensor& parameter) const override { return entry_of(parameter).is_divided; }
  std::vector<ElementRange> own_ranges(const Tensor& parameter) const override;
  void gather_values(const std::vector<Tensor>& parameters) const override;

 private:
  struct Entry {
    Tensor parameter;
    int64_t offset = 0;
    Buckets buckets;
    bool is_divided = false;
  };

  const Entry& entry_of(const Tensor& parameter) const;
  /// This rank's elements of a bucket, counted from its arena's start.
  ElementRange own_part(const Bucket& bucket) const;
  void cut_buckets(const std::vector<Tensor>& parameters, int64_t bucket_elements, int64_t small_elements);

  std::shared_ptr<Communicator> communicator_;
  std::vector<Bucket> buckets_;
  std::unordered_map<const TensorImpl*, Entry> entries_;
};

}  // namespace wick::dist
