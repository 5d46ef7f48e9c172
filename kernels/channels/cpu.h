#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include <wick/kernels/channels/channels.h>
#include <wick/kernels/channels/pixels.h>
#include <wick/kernels/loops/share_arrays.h>
#include <wick/kernels/runtime/element.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/kernels/runtime/parallel.h>

namespace wick::kernels {

constexpr int kRun = 256;

/// Asks for the memory that lies `distance` bytes beyond some. The hardware's own prefetching stops at masked
/// loads, and falls behind whenever a kernel computes for a while without reading.
inline void read_ahead(const void* memory, size_t bytes, size_t distance = 4096) {
  for (size_t byte = 0; byte < bytes; byte += kLineBytes)
    prefetch(memory, static_cast<int64_t>(distance + byte));
}

/// A matrix's pixels, cut among threads, and then into chunks that fit in L1.
struct Chunks {
  /// Each element takes `cost` others to compute.
  Chunks(int64_t pixels, int64_t channels, int64_t cost = 1);

  /// Calls `body(share, pixels)`, and `finish()` on each thread after its last.
  template <class Body>
  void for_each(const Body& body, void (*finish)() = [] {}) const {
    for_each_share(count, shares, [&](Share share) {
      for (int64_t begin = share.begin; begin < share.end; begin += size)
        body(share.index, Pixels{begin, std::min(begin + size, share.end)});
      finish();
    });
  }

  int64_t count;
  int shares;
  int64_t size;
};

/// Up to kRun neighbouring elements.
struct Run {
  int64_t index;  ///< Of the first one, in the tensor.
  int length;
  int64_t lane;    ///< Its place in the period.
  int64_t offset;  ///< From the first element of the pixels that were asked for.
};

/// A float for each lane. Every layer makes several, so those of most layers need no allocation.
class LaneValues {
 public:
  explicit LaneValues(int64_t count) : many_(count > kFew ? count * sizeof(float) : 0, Device::cpu) {}

  float* data() { return many_.data() != nullptr ? many_.data<float>() : few_; }
  const float* data() const { return many_.data() != nullptr ? many_.data<float>() : few_; }

 private:
  static constexpr int kFew = 512;

  Buffer many_;
  alignas(64) float few_[kFew];
};

/// Lets a pass over a matrix go in long runs, however few its channels. Pixels are taken several at a time,
/// as one period of lanes; values per channel are repeated to a period, and sums per lane are folded back at
/// the end. So every loop is flat, and fills its vectors.
struct Lanes {
  explicit Lanes(int64_t channel_count);

  /// Writes a float for each lane: `value_of(channel)`.
  template <class ValueOf>
  void fill(float* lanes, const ValueOf& value_of) const {
    for (int64_t channel = 0; channel < channels; ++channel) lanes[channel] = value_of(channel);
    for (int64_t done = channels; done < period; done *= 2)
      std::copy_n(lanes, std::min(done, period - done), lanes + done);
  }
  /// The same in memory of its own.
  template <class ValueOf>
  LaneValues repeat(const ValueOf& value_of) const {
    LaneValues values(period);
    fill(values.data(), value_of);
    return values;
  }
  /// The same from an array, or `absent` if there is none.
  LaneValues repeat(const float* values, float absent) const;

  /// Calls `body(run)` along some pixels. The first lane may be that of any pixel in the period.
  template <class Body>
  void for_each_run(Pixels pixels, const Body& body, int64_t lane = 0) const {
    const int64_t count = pixels.count() * channels;
    for (int64_t offset = 0; offset < count;) {
      const auto length = static_cast<int>(std::min({int64_t{kRun}, period - lane, count - offset}));
      body(Run{pixels.begin * channels + offset, length, lane, offset});
      offset += length;
      lane = lane + length == period ? 0 : lane + length;
    }
  }

  int64_t channels, period;
};

/// A sum for each channel, to which the shares of a parallel loop add by lanes. The lanes are floats, and are
/// moved into doubles before they grow long enough to lose digits.
class LaneSums {
 public:
  explicit LaneSums(const Lanes& lanes);

  /// A share's lanes, for adding the terms of some pixels that fit in the cache.
  float* open(int share, Pixels pixels);
  /// Each channel's sum, once the loop has ended.
  std::vector<double> totals();

 private:
  struct alignas(kLineBytes) Progress {
    int64_t terms = -1;  ///< The most in a lane, or -1 before the share's first use.
  };
  void fold(int share);

  Lanes lanes_;
  std::vector<Progress> progress_;
  ShareArrays sums_;
  Buffer totals_;
};

/// Sums the pixels that it is shown for each channel, if the target wants that.
class ChannelSums final : public PixelSink {
 public:
  ChannelSums(int64_t channel_count, const ChannelTarget& target);

  void write(int share, Pixels pixels, const float* values) override;
  void finish() override;

 private:
  ChannelTarget target_;
  Lanes lanes_;
  std::optional<LaneSums> sums_;
};

/// Reads runs of any floating dtype as floats. float32 is read where it lies.
class Reader {
 public:
  /// The data starts at the tensor's element `first`. Without data, it gives zeros.
  Reader(DType dtype, const void* data, int64_t first = 0, bool is_cached = false)
      : dtype_(dtype), data_(data), first_(first), is_cached_(is_cached) {}

  /// Valid until the next call.
  const float* operator()(Run run) {
    alignas(64) static constexpr float zeros[kRun] = {};
    if (data_ == nullptr) return zeros;
    const size_t bytes = size_of(dtype_);
    const void* elements = static_cast<const char*>(data_) + (run.index - first_) * bytes;
    if (!is_cached_) read_ahead(elements, run.length * bytes);
    if (dtype_ == DType::float32) return static_cast<const float*>(elements);
    if (dtype_ == DType::bfloat16) {  // This is one shift, which a call would outweigh.
      WICK_INDEPENDENT
      for (int i = 0; i < run.length; ++i)
        floats_[i] = convert<float>(static_cast<const BFloat16*>(elements)[i]);
    } else {
      to_floats(dtype_, elements, floats_, run.length);
    }
    return floats_;
  }

 private:
  DType dtype_;
  const void* data_;
  int64_t first_;
  bool is_cached_;
  alignas(64) float floats_[kRun];
};

/// Writes runs of floats as any floating dtype: fill what begin() returns, then call end().
class Writer {
 public:
  /// The data starts at the tensor's element `first`.
  Writer(DType dtype, void* data, int64_t first) : dtype_(dtype), data_(data), first_(first) {}

  float* begin(Run run) {
    return dtype_ == DType::float32 ? static_cast<float*>(data_) + (run.index - first_) : floats_;
  }

  void end(Run run) {
    if (dtype_ == DType::float32) return;
    from_floats(dtype_, floats_, static_cast<char*>(data_) + (run.index - first_) * size_of(dtype_),
                run.length);
  }

 private:
  DType dtype_;
  void* data_;
  int64_t first_;
  alignas(64) float floats_[kRun];
};

/// Images whose pixels a window reads a block at a time, moving down by `rows_ahead` rows of the matrix.
template <class T>
struct BlockSource {
  const T* data;
  int64_t channels, rows_ahead;
  int64_t first = 0;  ///< The tensor's element at which the data starts.

  /// A pixel's N channels, with those that the window will meet in their place on the way.
  template <int N>
  const T* at(int64_t row, int64_t channel) const {
    const T* block = data + (row * channels + channel - first);
    read_ahead(block, N * sizeof(T), rows_ahead * channels * sizeof(T));
    return block;
  }
};

/// Cuts `count` elements of images, from the element `first` on, into blocks of N channels of one pixel,
/// small enough for registers. Calls `body.template operator()<N>(pixel, first_channel, offset_from_first)`
/// for each, vectorized. Capture by value.
template <class Body>
void for_each_block(int64_t first, int64_t count, int height, int width, int64_t channels, const Body& body) {
  vectorized([=] {
    Pixel pixel = Pixel::at(first / channels, height, width);
    int64_t channel = first % channels;
    for (int64_t offset = 0; offset < count; channel = 0) {
      const int64_t end = std::min(count, offset + channels - channel);
      const auto take = [&]<int N>() {
        for (; offset + N <= end; offset += N, channel += N)
          body.template operator()<N>(pixel, channel, offset);
      };
      take.template operator()<64>();
      take.template operator()<32>();
      take.template operator()<4>();
      take.template operator()<1>();
      if (++pixel.x < width) continue;
      pixel = pixel.y + 1 < height ? Pixel{pixel.image, pixel.y + 1, 0} : Pixel{pixel.image + 1, 0, 0};
    }
  });
}

}  // namespace wick::kernels
