#pragma once

#include <cstdint>
#include <vector>

#include <wick/core/tensor.h>

namespace wick::data {

/// Which samples an epoch visits, and which of them share a batch. By default it visits each once.
///
/// A weighted epoch doesn't have PyTorch's draws. With lengths, the epoch's order is cut into pools of 4 to
/// 50 global batches, each pool is sorted, and the batches are shuffled if the order was. Both may be given
/// together.
struct Selection {
  /// One for each sample. With them an epoch is drawn at random, as by PyTorch's WeightedRandomSampler.
  Tensor weights;
  bool replacement = true;  ///< Whether a weighted epoch may draw a sample again.
  int64_t samples = 0;      ///< How many a weighted epoch draws. 0 stands for the data set's size.
  /// One for each sample. With them a global batch holds samples of about one length, which saves padding.
  Tensor lengths;
};

/// Weights with which all the classes among these int64 labels [N] are drawn equally often.
Tensor balancing_weights(const Tensor& labels);

struct Sampling {
  int64_t batch_size = 1;  ///< Per rank.
  bool shuffle = false;
  uint64_t seed = 0;
  int rank = 0;
  int ranks = 1;
  /// False keeps epoch 0's order in every epoch, as a script that never calls `set_epoch` does.
  bool reshuffle = true;
  /// Repeats the order's first samples until all ranks have equally many, as PyTorch does.
  bool pad = false;
  /// Leaves out the samples after the last full global batch.
  bool drop_last = false;
  Selection selection = {};
};

/// Decides which samples a rank sees, by default in the order of PyTorch's DistributedSampler.
///
/// A *position* counts the samples of all ranks since the epoch began. A global batch is the next
/// `ranks * batch_size` positions, dealt to the ranks in turn. So all ranks have equally many batches, and
/// some ranks' last one may be empty.
class Sampler {
 public:
  Sampler(int64_t dataset_size, const Sampling& sampling);

  const Sampling& sampling() const { return sampling_; }

  /// The size of order(): the data set's, unless a weighted epoch draws another number.
  int64_t visits() const { return visits_; }

  /// The number of positions in an epoch: the visits, with any padding, and less what is dropped.
  int64_t length() const { return length_; }

  /// The data set's indices as an epoch visits them. Position p holds `order[p % order.size()]`.
  std::vector<int64_t> order(int64_t epoch) const;

  /// The number of batches from a position to the epoch's end.
  int64_t batches(int64_t position = 0) const;

  /// How many samples all ranks together have in the next `batches` batches from a position.
  int64_t global_samples(int64_t position, int64_t batches = 1) const;

  /// How many samples this rank has in the batch at a position.
  int64_t local_samples(int64_t position) const;

 private:
  Sampling sampling_;
  int64_t dataset_size_, visits_, length_;
};

}  // namespace wick::data
