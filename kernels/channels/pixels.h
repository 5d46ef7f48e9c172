#pragma once

// On the CPU, a pass over a large tensor costs more in memory traffic than in arithmetic. So a convolution
// doesn't read and write tensors itself. It asks a source for a few pixels at a time, as floats, and hands
// its results to a sink while they are still in the cache. The plain ones only convert; those of BatchNorm
// and the epilogue do these layers' work on the way.

#include <cstdint>

#include <wick/kernels/channels/channels.h>
#include <wick/kernels/loops/prefetcher.h>
#include <wick/kernels/runtime/dtype.h>

namespace wick::kernels {

/// Convert between floats and any floating dtype, on the calling thread.
void to_floats(DType dtype, const void* from, float* to, int64_t count);
void from_floats(DType dtype, const float* from, void* to, int64_t count);

/// The rows [begin, end) of a dense [pixels, channels] matrix.
struct Pixels {
  int64_t begin, end;

  int64_t count() const { return end - begin; }
};

/// A tensor's values on demand. Several threads may ask, even for the same pixels.
class PixelSource {
 public:
  explicit PixelSource(int64_t channel_count, int64_t terms = 1) : channels(channel_count), cost(terms) {}
  virtual ~PixelSource() = default;

  /// Writes the pixels, densely.
  virtual void read(Pixels pixels, float* to) const = 0;
  /// May queue the memory that read() would touch.
  virtual void will_read(Pixels /*pixels*/, Prefetcher& /*prefetcher*/) const {}
  /// The whole tensor, if it is in memory as floats.
  virtual const float* floats() const { return nullptr; }

  /// The pixels where they lie, or else in `scratch`.
  const float* view(Pixels pixels, float* scratch) const;

  const int64_t channels;
  const int64_t cost;  ///< About how many elements it reads for each that it gives.
};

/// Takes a tensor's values, each pixel once. Each share of a parallel loop may write at the same time.
class PixelSink {
 public:
  explicit PixelSink(int64_t channel_count) : channels(channel_count) {}
  virtual ~PixelSink() = default;

  virtual void write(int share, Pixels pixels, const float* values) = 0;
  /// May queue the memory that write() would touch.
  virtual void will_write(Pixels /*pixels*/, Prefetcher& /*prefetcher*/) const {}
  /// Called once, after the last write() and outside the loop.
  virtual void finish() {}
  /// The whole tensor, if values may be computed right there. They must still be shown to write().
  virtual float* floats() const { return nullptr; }
  /// If true, a write() must hold whole rows of images, and keep rows 2i and 2i + 1 of an image together.
  virtual bool pools() const { return false; }

  /// Where to compute pixels: in their place, or else in `scratch`.
  float* place(Pixels pixels, float* scratch) const {
    return floats() == nullptr ? scratch : floats() + pixels.begin * channels;
  }

  const int64_t channels;
};

/// Queues some pixels of a tensor, which may be null.
inline void will_touch(const void* data, DType dtype, int64_t channels, Pixels pixels, Prefetcher& prefetcher,
                       Access access = Access::read) {
  const auto bytes = static_cast<int64_t>(channels * size_of(dtype));
  if (data != nullptr)
    prefetcher.add(static_cast<const char*>(data) + pixels.begin * bytes, pixels.count() * bytes, access);
}

/// Reads a tensor of any floating dtype.
class StoredSource final : public PixelSource {
 public:
  StoredSource(DType dtype, const void* data, int64_t channel_count)
      : PixelSource(channel_count), dtype_(dtype), data_(data) {}

  void read(Pixels pixels, float* to) const override;
  void will_read(Pixels pixels, Prefetcher& prefetcher) const override;
  const float* floats() const override;

 private:
  DType dtype_;
  const void* data_;
};

/// Writes one.
class StoredSink : public PixelSink {
 public:
  StoredSink(DType dtype, void* data, int64_t channel_count)
      : PixelSink(channel_count), dtype_(dtype), data_(data) {}

  void write(int share, Pixels pixels, const float* values) override;
  void will_write(Pixels pixels, Prefetcher& prefetcher) const override;
  float* floats() const override;

 private:
  DType dtype_;
  void* data_;
};

// These take the pixels [0, count) on all threads, and to no sink that pools.

/// Writes floats from memory. The sink is left to be finished.
void write_all(const float* values, int64_t count, PixelSink& sink);

/// Moves a source's pixels to a sink, and finishes that.
void transfer(const PixelSource& source, int64_t count, PixelSink& sink);

struct Destination {
  DType dtype;
  void* data;              ///< Null if only the sums are wanted.
  bool is_source = false;  ///< Whether the source reads each element from where it is to go.
  ChannelTarget sums;
};

/// Stores a source's pixels in a tensor.
void store_all(const PixelSource& source, int64_t count, const Destination& to);

}  // namespace wick::kernels
