#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <wick/core/shards.h>
#include <wick/dist/communicator.h>

namespace wick::dist {

struct DataParallelOptions {
  /// A bucket closes once it holds this many bytes of gradients. 0 chooses a quarter of the model, but at
  /// least 256 KiB and at most 16 MiB. A parameter is never split.
  int64_t bucket_bytes = 0;
  /// Lets backward miss trainable parameters: a rank that missed one contributes zeros, and one that all
  /// missed stays without a gradient. Nothing overlaps then, and the step can't be captured.
  bool find_unused_parameters = false;
  /// Sends gradients as bfloat16, which halves the traffic and rounds them.
  bool bf16_gradients = false;
  /// Gives all ranks rank 0's buffers after each backward that averages, so that they evaluate alike.
  bool broadcast_buffers = true;
};

class Bucketer;

/// Keeps the ranks' replicas of a model the same: while it lives, backward leaves each parameter with the
/// mean of all ranks' gradients. It doesn't wrap the model, which is called as before.
///
///     dist::DistributedDataParallel ddp(model.named_parameters(), model.named_buffers(), communicator);
///
/// Optimizer::shard() takes one, and then leaves each rank only its part of that mean.
class DistributedDataParallel : public GradientAverager {
 public:
  /// Checks that all ranks have the same model, gives them rank 0's values, and gives the thread this rank's
  /// share of each dropout mask.
  DistributedDataParallel(const NamedTensors& parameters, NamedTensors buffers,
                          std::shared_ptr<Communicator> communicator,
                          const DataParallelOptions& options = {});
  ~DistributedDataParallel() override;
  DistributedDataParallel(const DistributedDataParallel&) = delete;
  DistributedDataParallel& operator=(const DistributedDataParallel&) = delete;

  /// While one lives, backward only accumulates on this rank. The next backward without one averages the
  /// sums.
  class [[nodiscard]] NoSync {
   public:
    ~NoSync();
    NoSync(const NoSync&) = delete;
    NoSync& operator=(const NoSync&) = delete;

   private:
    friend class DistributedDataParallel;
    NoSync(Bucketer* bucketer, bool active);

    Bucketer* bucketer_;
  };
  /// With false, the guard does nothing: `const auto guard = ddp.no_sync(!last_batch);`
  NoSync no_sync(bool active = true) { return {bucketer_.get(), active}; }

  /// Gives all ranks rank 0's buffers, such as the running statistics of a per-rank BatchNorm.
  void broadcast_buffers();

  /// The number of buckets, each of which is one collective in a backward; 0 with one rank.
  int buckets() const;

 private:
  std::shared_ptr<Shards> divide(const std::vector<Tensor>& parameters) override;

  std::shared_ptr<Communicator> communicator_;
  NamedTensors buffers_;  ///< Most lie in the first of these, so that one broadcast serves them.
  std::unique_ptr<Bucketer> bucketer_;
};

}  // namespace wick::dist
