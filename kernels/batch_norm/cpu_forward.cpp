#include <vector>

#include <wick/kernels/batch_norm/cpu.h>
#include <wick/kernels/batch_norm/cpu_loop.h>

namespace wick::kernels {
namespace {

/// Takes the input's moments. Each share keeps them for every lane, and fills its lanes in turn.
class Measurement {
 public:
  explicit Measurement(const BatchNormForward& op)
      : op_(op),
        lanes_(op.terms.channels),
        biases_(lanes_.repeat(op.terms.input_bias, 0)),
        progress_(num_threads()),
        origins_(num_threads(), lanes_.period),
        means_(num_threads(), lanes_.period),
        squares_(num_threads(), lanes_.period) {}

  void add(int share, Pixels pixels) {
    const BatchNormTerms& terms = op_.terms;
    if (pixels.count() == 0) return;
    if (progress_[share].elements == 0) start(share, pixels.begin);
    with_activation_table(terms.before, [&]<class Table>() {
      vectorized([&, share, pixels, seen = progress_[share].elements] {
        Table before(terms.before, terms.negative_slope, Needs::values);
        Reader read(terms.dtype, terms.input);
        int64_t periods = seen / lanes_.period;
        const auto body = [&](Run run) {
          const float* x = read(run);
          const float* bias = biases_.data() + run.lane;
          const float* origin = origins_[share] + run.lane;
          float* mean = means_[share] + run.lane;
          float* squares = squares_[share] + run.lane;
          const float part = 1 / static_cast<float>(periods + 1);
          before.fill(run.length, x, bias);
          WICK_INDEPENDENT
          for (int i = 0; i < run.length; ++i)
            observe(before[i](x[i] + bias[i]) - origin[i], part, mean[i], squares[i]);
          periods += run.lane + run.length == lanes_.period;
        };
        lanes_.for_each_run(pixels, body, seen % lanes_.period);
      });
    });
    progress_[share].elements += pixels.count() * terms.channels;
  }

  void finish() const {
    for (int64_t channel = 0; channel < op_.terms.channels; ++channel) {
      const float common_origin = origin(op_.terms, channel);
      Moments all{};
      for (int share = 0; share < std::ssize(progress_); ++share) {
        const int64_t elements = progress_[share].elements;
        for (int64_t lane = channel; lane < std::min(elements, lanes_.period); lane += op_.terms.channels) {
          const auto count = static_cast<float>(ceil_div(elements - lane, lanes_.period));
          const float mean = (origins_[share][lane] - common_origin) + means_[share][lane];
          all = MergeMoments{}(all, {count, mean, squares_[share][lane]});
        }
      }
      kernels::finish(op_, channel, all);
    }
  }

 private:
  /// A share measures from its own first pixel, since the tensor's may not have been computed yet.
  void start(int share, int64_t pixel) const {
    BatchNormTerms rest = op_.terms;
    rest.input = static_cast<const char*>(rest.input) + pixel * rest.channels * size_of(rest.dtype);
    lanes_.fill(origins_[share], [&](int64_t channel) { return origin(rest, channel); });
    means_.zero(share);
    squares_.zero(share);
  }

  struct alignas(kLineBytes) Progress {
    int64_t elements = 0;
  };

  BatchNormForward op_;
  Lanes lanes_;
  LaneValues biases_;
  std::vector<Progress> progress_;
  ShareArrays origins_, means_, squares_;
};

class NormalizingSource final : public PixelSource {
 public:
  explicit NormalizingSource(const BatchNormTerms& terms) : PixelSource(terms.channels), loop_(terms) {}

  void read(Pixels pixels, float* to) const override {
    loop_.for_each(pixels, nullptr,
                   [to](int64_t, int64_t offset, const auto& formula, float x, float residual, float) {
                     to[offset] = formula.output(x, residual);
                   });
  }
  void will_read(Pixels pixels, Prefetcher& prefetcher) const override {
    loop_.will_read(pixels, prefetcher);
  }

 private:
  BatchNormLoop loop_;
};

class NormalizingSink final : public StoredSink {
 public:
  explicit NormalizingSink(const BatchNormTerms& terms)
      : StoredSink(terms.dtype, const_cast<void*>(terms.input), terms.channels),
        output_(terms),
        residual_(terms.residual),
        dtype_(terms.dtype) {}

  void write(int share, Pixels pixels, const float* values) override {
    StoredSink::write(share, pixels, values);
    output_.read(pixels, place(pixels, nullptr));
  }
  void will_write(Pixels pixels, Prefetcher& prefetcher) const override {
    StoredSink::will_write(pixels, prefetcher);
    will_touch(residual_, dtype_, channels, pixels, prefetcher);
  }

 private:
  NormalizingSource output_;
  const void* residual_;
  DType dtype_;
};

}  // namespace

std::unique_ptr<PixelSink> normalizing_sink(const BatchNormTerms& terms) {
  return std::make_unique<NormalizingSink>(terms);
}

std::unique_ptr<PixelSink> measuring_sink(const BatchNormForward& op) {
  return std::make_unique<ReducingSink<Measurement>>(op.terms, op.terms.input, op);
}

std::unique_ptr<PixelSource> normalizing_source(const BatchNormTerms& terms) {
  return std::make_unique<NormalizingSource>(terms);
}

void BatchNormForward::cpu() const {
  if (terms.channels == 0) return;
  if (passes.reduce) reduce_stored(terms, Measurement(*this));
  if (passes.map) store_all(NormalizingSource(terms), terms.rows, {terms.dtype, output});
}

void FinalizeStatistics::cpu() const {
  for (int64_t channel = 0; channel < terms.channels; ++channel) finish(*this, channel);
}

}  // namespace wick::kernels
