#pragma once

#include <cstdint>
#include <iterator>
#include <memory>
#include <string_view>

#include <wick/core/step_share.h>
#include <wick/core/tensor.h>
#include <wick/data/dataset.h>
#include <wick/data/sampler.h>
#include <wick/data/transform.h>

namespace wick::data {

/// One rank's share of a global batch. It may be empty.
struct Batch {
  Tensor images;  ///< [N, C, H, W], channels-last. From a set of tensors, the first of them.
  /// int64 [N], or after mixup() or cutmix() float32 probabilities [N, classes]. From a set of tensors, the
  /// one called "labels", if any.
  Tensor labels;
  /// What to multiply the batch's mean loss by, so that the ranks' averaged gradients are those of the mean
  /// over the whole step: ranks * N / the step's global samples. Give it to backward() as it is, not as a
  /// double, so that ignored labels and class weights are counted over the whole step too.
  StepShare weight;
  NamedTensors tensors =
      {};  ///< From a set of tensors: the batch's part of each, or what a lazy set collates.

  int64_t size() const { return images.size(0); }
  /// One of `tensors`. From a set of images, "images" or "labels". Throws if there is none of that name.
  const Tensor& operator[](std::string_view name) const;
};

struct LoaderOptions {
  Sampling sampling;
  Transform transform;
  Device device = Device::cpu;
  DType dtype = DType::float32;  ///< Of the images: float32, float16 or bfloat16. Other tensors keep theirs.
  /// Threads that read ahead while the loader streams. With none, samples are read one at a time during
  /// next(). The batches are the same.
  int workers = 4;
};

/// Draws batches from a data set that it keeps on the device, with one kernel for its images or for each of
/// its tensors. It streams instead if the set does or is lazy, or if the transform has a
/// random_resized_crop() or a trivial_augment().
///
///     for (const auto& batch : loader.epoch(e)) { ... }
///
/// Epochs count from 0, and positions are the Sampler's. A new loader stands at the start of epoch 0.
class Loader {
 public:
  class Epoch;

  /// On a GPU it keeps only the GPU's copy of the data set.
  Loader(const Dataset& dataset, const LoaderOptions& options);
  ~Loader();
  Loader(Loader&&) noexcept;
  Loader& operator=(Loader&&) noexcept;

  /// Begins an epoch, and returns its batches.
  Epoch epoch(int64_t number);

  const Sampler& sampler() const;

  /// Whether next() can be captured. It can unless the loader streams a batch that hasn't been staged.
  bool capturable() const;

  /// Whether the set is a lazy one with `same_shapes`, whose batches can be staged.
  bool can_stage() const;
  /// Brings the batch that is `ahead` batches after the next into memory that belongs to that number, where a
  /// captured next() finds it in each replay. Before each step, stage all its batches in order; they are
  /// full.
  void stage(int64_t ahead);

  // One step at a time.

  /// Goes to any position of an epoch, even one reached with another batch size or number of ranks. Steps
  /// captured earlier go on from there. Only an order in buckets of lengths needs the same global batch.
  void begin_epoch(int64_t number, int64_t position = 0);

  int64_t position() const;
  bool done() const { return position() >= sampler().length(); }

  /// How many samples all ranks together have in the next `batches` batches.
  int64_t global_samples(int64_t batches = 1) const { return sampler().global_samples(position(), batches); }

  /// Draws the next batch; throws when done(). A step that accumulates several batches asks for their
  /// global_samples() first, and passes that each time. By default the batch is a step by itself.
  ///
  /// If it is captured, each replay draws the next batch of the same size. If a streamed sample is bad, it
  /// throws and stays where it was.
  Batch next(int64_t step_samples = 0);

  /// Passes over the next batch. It can be captured too.
  void skip();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The rest of a loader's epoch, for a range-based for loop. It is its own iterator.
class Loader::Epoch {
 public:
  explicit Epoch(Loader& loader) : loader_(&loader) {}

  Epoch begin() const { return ++Epoch(*loader_); }
  static std::default_sentinel_t end() { return {}; }

  const Batch& operator*() const { return batch_; }
  bool operator==(std::default_sentinel_t /*end*/) const { return !batch_.images.defined(); }
  Epoch& operator++() {
    batch_ = {};  // Its memory can serve the next batch.
    if (!loader_->done()) batch_ = loader_->next();
    return *this;
  }

 private:
  Loader* loader_;
  Batch batch_;
};

}  // namespace wick::data
