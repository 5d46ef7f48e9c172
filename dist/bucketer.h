#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <wick/core/engine/arena.h>
#include <wick/core/split_step.h>
#include <wick/dist/bucket_shards.h>
#include <wick/dist/data_parallel.h>
#include <wick/kernels/runtime/stream.h>

namespace wick::dist {

/// Averages gradients across ranks while backward is still making them. A bucket is a slice of an arena's
/// gradients. Its all-reduce starts once it is complete and all before it have started, which is one order
/// on all ranks whatever the order of their backward. Once an optimizer is sharded, the buckets are
/// those of a BucketShards, and each is reduce-scattered unless some of it is needed on all ranks.
class Bucketer {
 public:
  Bucketer(const NamedTensors& parameters, Communicator& communicator, const DataParallelOptions& options);

  /// While there are more pauses than resumptions, backward is left alone.
  void pause() { ++pauses_; }
  void resume() { --pauses_; }

  int buckets() const { return static_cast<int>(buckets_.size()); }

  /// See GradientAverager. `communicator` is the constructor's.
  std::shared_ptr<Shards> divide(const std::vector<Tensor>& parameters,
                                 const std::shared_ptr<Communicator>& communicator);

  std::function<void()> after_averaging;  ///< If set, it ends each backward that has averaged.

 private:
  struct Parameter {
    std::string name;
    Tensor tensor;
    Arena::Place place;
    std::shared_ptr<void> hook;
    int bucket = -1;  ///< None, if it is frozen.
    bool ready = false;
  };

  enum class Travel : uint8_t { none, scattered, to_all };

  struct Bucket {
    Tensor gradients;
    Tensor wire;  ///< What is sent: the gradients themselves, or room for a rounded copy.
    int parameters = 0;
    int missing = 0;
    Travel travel = Travel::to_all;
    std::optional<Event> packed;  ///< On a GPU: when `wire` is ready to be sent.
  };

  int64_t bucket_bytes(bool counts_frozen) const;
  void plan();
  void plan_shards();
  void add_bucket(const Arena& arena, int64_t begin, int64_t end, int parameters);

  void spread_earlier_gradients();
  void choose_travel();
  void check_places() const;
  void begin_backward();
  void on_ready(Parameter& parameter);
  void end_backward(bool succeeded);

  void pack_next_bucket();
  void start_next_bucket();
  void fill_in_unused();
  [[noreturn]] void fail_unused() const;

  Communicator& communicator_;
  DataParallelOptions options_;
  std::vector<Parameter> parameters_;  ///< Arena after arena, each in its own order.
  std::vector<Bucket> buckets_;
  std::shared_ptr<autograd::Replicas> replicas_;  ///< Through which a backward sums its losses' counts.
  /// With bf16_gradients: what each arena's buckets send, laid out as that arena is.
  std::map<const Arena*, Tensor> rounded_;
  /// A GPU's all-reduces are started from this stream, which waits for a bucket's gradients and nothing
  /// later.
  std::optional<Stream> starter_;
  std::shared_ptr<BucketShards> shards_;
  bool is_scattered_ = false;  ///< Whether the latest backward has left the means with their owners only.

  int pauses_ = 0;
  int64_t backwards_ = 0;
  bool in_backward_ = false;
  int packed_ = 0, started_ = 0;  ///< Buckets, in this backward.
};

}  // namespace wick::dist
