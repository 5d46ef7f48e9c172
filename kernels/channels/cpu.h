#pragma once

#include <algorithm>

#include <wick/kernels/channels/channels.h>
#include <wick/kernels/runtime/element.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/kernels/runtime/parallel.h>

// Tells the compiler that the next loop's iterations don't depend on each other, even where an output is an
// input. `omp simd` would too, but makes GCC keep the loop's structs in memory.
#ifdef __clang__
#define WICK_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define WICK_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace wick::kernels {

constexpr int kRun = 256;

/// Asks for the memory that lies `distance` bytes beyond some. The hardware's own prefetching stops at masked
/// loads, and falls behind whenever a kernel computes for a while without reading.
inline void read_ahead(const void* memory, size_t bytes, size_t distance = 4096) {
  for (size_t byte = 0; byte < bytes; byte += 64) {
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(memory) + distance + byte),
                       0, 2);
  }
}

/// Up to kRun neighbouring elements.
struct Run {
  int64_t index;  ///< Of the first one.
  int length;
  int64_t lane;  ///< Its place in the sweep's period.
};

/// A pass over a matrix in long runs, however few its channels. Rows are taken several at a time, as one
/// period of lanes; values per channel are repeated to a period, and sums per lane folded back at the end.
/// So every loop is flat, and fills its vectors.
class Sweep {
 public:
  Sweep(int64_t count, int64_t channels);

  /// A float for each lane: `value_of(channel)`.
  template <class ValueOf>
  Buffer repeat(const ValueOf& value_of) const {
    Buffer buffer(period_ * sizeof(float), Device::cpu);
    auto* lanes = buffer.data<float>();
    for (int64_t channel = 0; channel < channels_; ++channel) lanes[channel] = value_of(channel);
    for (int64_t done = channels_; done < period_; done *= 2)
      std::copy_n(lanes, std::min(done, period_ - done), lanes + done);
    return buffer;
  }
  /// The same from an array, or `absent` if there is none.
  Buffer repeat(const float* values, float absent) const;
  /// A zero for each lane of each share.
  Buffer zeros() const;
  /// Sums a channel's lanes of all shares.
  float total(const Buffer& sums, int64_t channel) const;
  void put_totals(const Buffer& sums, const ChannelTarget& target) const;

  /// One thread's periods.
  struct Part {
    int64_t begin, end, period;  ///< In elements.
    int64_t own_lanes;           ///< Where its lanes start in a buffer from zeros().

    template <class Body>
    void for_each_run(const Body& body) const {
      for (int64_t start = begin; start < end; start += period) {
        const int64_t lanes = std::min(period, end - start);
        for (int64_t lane = 0; lane < lanes; lane += kRun) {
          body(Run{start + lane, static_cast<int>(std::min<int64_t>(kRun, lanes - lane)), lane});
        }
      }
    }
  };

  /// Calls `body(part)` for each share, threaded and vectorized.
  template <class Body>
  void in_parallel(const Body& body) const {
    parallel_for(
        ceil_div(count_, period_), period_,
        [body, count = count_, period = period_, pitch = pitch_](Share share) {
          body(Part{share.begin * period, std::min(share.end * period, count), period, share.index * pitch});
        });
  }

  /// Calls `body(index)` for a channel's places in a buffer from zeros().
  template <class Body>
  void for_each_lane(int64_t channel, const Body& body) const {
    for (int64_t share = 0; share < shares_; ++share) {
      for (int64_t lane = channel; lane < period_; lane += channels_) body(share * pitch_ + lane);
    }
  }

 private:
  int64_t count_, channels_, period_, shares_;
  int64_t pitch_;  ///< Between two shares' lanes.
};

/// Reads runs of any floating dtype as floats. float32 is read where it lies.
class Reader {
 public:
  /// Without data, it gives zeros.
  Reader(DType dtype, const void* data) : dtype_(dtype), data_(data) {
    if (data == nullptr) std::fill_n(floats_, kRun, 0.0F);
  }

  /// Valid until the next call.
  const float* operator()(Run run) {
    if (data_ == nullptr) return floats_;
    const size_t bytes = size_of(dtype_);
    read_ahead(static_cast<const char*>(data_) + run.index * bytes, run.length * bytes);
    if (dtype_ == DType::float32) return static_cast<const float*>(data_) + run.index;
    dtype_ == DType::float16 ? widen<Float16>(run) : widen<BFloat16>(run);
    return floats_;
  }

 private:
  template <class T>
  void widen(Run run) {
    const T* from = static_cast<const T*>(data_) + run.index;
    for (int i = 0; i < run.length; ++i) floats_[i] = static_cast<float>(from[i]);
  }

  DType dtype_;
  const void* data_;
  alignas(64) float floats_[kRun];
};

/// Writes runs of floats as any floating dtype: fill what begin() returns, then call end().
class Writer {
 public:
  /// Without data, it discards them.
  Writer(DType dtype, void* data) : dtype_(dtype), data_(data) {}

  float* begin(Run run) {
    return dtype_ == DType::float32 && data_ != nullptr ? static_cast<float*>(data_) + run.index : floats_;
  }

  void end(Run run) {
    if (data_ != nullptr && dtype_ == DType::float16) narrow<Float16>(run);
    if (data_ != nullptr && dtype_ == DType::bfloat16) narrow<BFloat16>(run);
  }

 private:
  template <class T>
  void narrow(Run run) {
    T* to = static_cast<T*>(data_) + run.index;
    for (int i = 0; i < run.length; ++i) to[i].bits = T(floats_[i]).bits;
  }

  DType dtype_;
  void* data_;
  alignas(64) float floats_[kRun];
};

/// Images whose pixels a window reads a block at a time, moving down by `rows_ahead` rows of the matrix.
template <class T>
struct BlockSource {
  const T* data;
  int64_t channels, rows_ahead;

  /// A pixel's N channels, with those that the window will meet in their place on the way.
  template <int N>
  const T* at(int64_t row, int64_t channel) const {
    const T* block = data + row * channels + channel;
    read_ahead(block, N * sizeof(T), rows_ahead * channels * sizeof(T));
    return block;
  }
};

/// Cuts a run of images into blocks of N channels of one pixel, small enough for registers, and calls
/// `body.template operator()<N>(pixel, first_channel, offset_in_run)` for each, vectorized. Capture by value.
template <class Body>
void for_each_block(Run run, int height, int width, int64_t channels, const Body& body) {
  vectorized([=] {
    Pixel pixel = Pixel::at(run.index / channels, height, width);
    int64_t channel = run.index % channels;
    for (int offset = 0; offset < run.length; channel = 0) {
      const auto end = static_cast<int>(std::min<int64_t>(run.length, offset + channels - channel));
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
