#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <wick/data/images/originals.h>
#include <wick/data/lazy_samples.h>
#include <wick/data/loader.h>
#include <wick/data/pipeline.h>
#include <wick/data/workers.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/kernels/runtime/stream.h>

namespace wick::data {

/// Reads one rank's batches ahead of their use, and brings their bytes to the device.
///
/// The batches take turns in a ring of slots. While one is in use, workers fill the others. On a GPU they
/// fill pinned memory, and a stream of its own copies it while the step before is still running.
class BatchStream {
 public:
  /// For a lazy set.
  BatchStream(const Dataset& dataset, const Sampler& sampler, const LoaderOptions& options);
  /// For a set of images. A resized crop, if there is one, takes the place of the set's framing.
  BatchStream(const Dataset& dataset, const Pipeline& pipeline, const Sampler& sampler,
              const LoaderOptions& options);
  ~BatchStream();
  BatchStream(const BatchStream&) = delete;
  BatchStream& operator=(const BatchStream&) = delete;

  void begin_epoch(int64_t number, std::vector<int64_t> order);

  /// The bytes of the images at a position, for work on the compute stream until the next call. The batch
  /// after the last one taken is quickest.
  const uint8_t* take_images(int64_t position);
  /// A lazy set's batch at a position, on the device.
  NamedTensors take_tensors(int64_t position);

 private:
  static constexpr int kSlots = 4;

  struct Slot {
    size_t capacity = 0;
    Buffer bytes;
    PinnedBuffer staging;        ///< Only for a GPU.
    std::optional<Event> event;  ///< Marks in turn when `bytes` have arrived, and when they have been read.

    // For a lazy set. The worker that finishes the last sample makes the batch.
    std::vector<Sample> samples;
    std::atomic<int64_t> unfinished = 0;
    NamedTensors batch;
  };

  kernels::BatchOrder batch_at(int64_t position) const;
  kernels::SampleDraws draws_at(const kernels::BatchOrder& batch, int64_t position) const;
  void reserve(Slot& slot, size_t bytes);
  Slot& finish(int64_t position);
  void send(Slot& slot, size_t bytes);
  void release_slot();
  void start_images(Slot& slot, const kernels::BatchOrder& batch);
  void start_samples(Slot& slot, const kernels::BatchOrder& batch);
  void drop_ahead();

  std::shared_ptr<const LazySamples> lazy_;  ///< Null for a set of images, which has the next three instead.
  std::function<Image(const kernels::SampleDraws& draws)> read_;
  size_t image_bytes_ = 0;
  bool mixes_ = false;

  LoaderOptions options_;
  Sampler sampler_;
  int64_t epoch_ = 0;
  std::vector<int64_t> order_;

  std::optional<Stream> copies_;  ///< Only for a GPU.
  std::array<Slot, kSlots> slots_;
  Slot* in_use_ = nullptr;
  int64_t taken_ = 0, started_ = 0;            ///< Batches so far. Each has the slot of its number.
  int64_t next_taken_ = 0, next_started_ = 0;  ///< Positions.
  Workers workers_;                            // Last, so that they end before what they use.
};

}  // namespace wick::data
