#include <wick/kernels/activation/cpu.h>
#include <wick/kernels/dropout/cpu.h>
#include <wick/kernels/epilogue/cpu.h>
#include <wick/kernels/pool/cpu.h>
#include <wick/kernels/pool/max_pool.h>

namespace wick::kernels {
namespace {

/// Part of a tensor, from its element `first` on.
struct Elements {
  DType dtype;
  const void* data;
  int64_t first = 0;
  bool is_cached = false;
};

/// The maxima of a run of outputs, and their taps.
[[gnu::noinline]] void find_winners(const Epilogue& op, Elements from, Run run, float* values, int* taps) {
  with_floating_type(from.dtype, [&]<class T>() {
    const Pooling pool = op.pool;
    const BlockSource<T> input{static_cast<const T*>(from.data), op.channels,
                               int64_t{pool.rows.stride} * pool.columns.input, from.first};
    const auto each = [=]<int N>(Pixel pixel, int64_t channel, int64_t offset) {
      Winners<N> winners;
      winners.find(pool, pixel, [&](int64_t row) { return input.template at<N>(row, channel); });
      for (int i = 0; i < N; ++i) values[offset + i] = winners.values[i];
      for (int i = 0; i < N; ++i) taps[offset + i] = winners.taps[i];
    };
    for_each_block(run.index, run.length, pool.rows.output(), pool.columns.output(), op.channels, each);
  });
}

/// The forward pass, from and to any memory.
class Steps {
 public:
  explicit Steps(const Epilogue& of) : op(of), lanes_(of.channels), biases_(lanes_.repeat(of.bias, 0)) {}

  /// Computes some of the output's pixels, and their routes.
  void apply(Elements input, Pixels pixels, Elements output) const {
    with_activation_table(op.activation, [&]<class Table>() {
      vectorized([=, this] {
        Table activate(op.activation, op.negative_slope, Needs::values);
        Reader read(input.dtype, input.data, input.first, input.is_cached);
        Writer write(output.dtype, const_cast<void*>(output.data), output.first);
        DropoutFactors factors(op.dropout);
        alignas(64) float maxima[kRun];
        alignas(64) int taps[kRun];
        lanes_.for_each_run(pixels, [&](Run run) {
          if (op.pool.on) find_winners(op, input, run, maxima, taps);
          const float* x = op.pool.on ? maxima : read(run);
          const float* b = biases_.data() + run.lane;
          const float* factor = factors.of(run);
          float* y = write.begin(run);
          activate.apply(run.length, x, b, y);
          if (op.dropout.on() || op.dropout.scale != 1) {
            WICK_INDEPENDENT
            for (int i = 0; i < run.length; ++i) y[i] *= factor[i];
          }
          write.end(run);

          if (op.pool.routes == nullptr) return;
          const Clamp clamp(op.activation);
          uint8_t* routes = op.pool.routes + run.index;
          WICK_INDEPENDENT
          for (int i = 0; i < run.length; ++i) routes[i] = route(taps[i], clamp, x[i] + b[i], factor[i]);
        });
      });
    });
  }

  const Epilogue op;

 private:
  Lanes lanes_;
  LaneValues biases_;
};

class OutputSource final : public PixelSource {
 public:
  explicit OutputSource(const Epilogue& op)
      : PixelSource(op.channels, int64_t{op.pool.rows.size} * op.pool.columns.size), steps_(op) {}

  void read(Pixels pixels, float* to) const override {
    steps_.apply({steps_.op.dtype, steps_.op.input}, pixels, {DType::float32, to, pixels.begin * channels});
  }

 private:
  Steps steps_;
};

class InputSink final : public PixelSink {
 public:
  explicit InputSink(const Epilogue& op) : PixelSink(op.channels), steps_(op), op_(steps_.op) {}

  void write(int /*share*/, Pixels pixels, const float* values) override {
    steps_.apply({DType::float32, values, pixels.begin * channels, true}, outputs_of(pixels),
                 {op_.dtype, op_.output});
  }
  void will_write(Pixels pixels, Prefetcher& prefetcher) const override {
    will_touch(op_.output, op_.dtype, channels, outputs_of(pixels), prefetcher, Access::write);
    will_touch(op_.pool.routes, DType::uint8, channels, outputs_of(pixels), prefetcher, Access::write);
  }
  float* floats() const override {
    return op_.dtype == DType::float32 && !op_.pool.on ? static_cast<float*>(op_.output) : nullptr;
  }
  bool pools() const override { return op_.pool.on; }

 private:
  Pixels outputs_of(Pixels inputs) const {
    const Pooling& pool = op_.pool;
    const auto pooled = [&](int64_t pixel) {
      const Pixel at = Pixel::at(pixel, pool.rows.input, pool.columns.input);
      return Pixel{at.image, at.y / 2, 0}.row(pool.rows.output(), pool.columns.output());
    };
    return pool.on ? Pixels{pooled(inputs.begin), pooled(inputs.end)} : inputs;
  }

  Steps steps_;
  const Epilogue& op_;
};

/// The input's gradient with a pool.
class RoutedSource final : public PixelSource {
 public:
  explicit RoutedSource(const EpilogueGradient& op)
      : PixelSource(op.channels),
        op_(op),
        down_(covering_spans(op.pool.rows)),
        across_(covering_spans(op.pool.columns)) {}

  void read(Pixels pixels, float* to) const override {
    with_floating_type(op_.dtype, [&]<class T>() {
      const Pooling pool = op_.pool;
      const int height = pool.rows.output();
      const int width = pool.columns.output();
      const BlockSource<T> dy{static_cast<const T*>(op_.output_gradient), channels, width};
      const BlockSource<uint8_t> routes{pool.routes, channels, width};
      const auto each = [=, down = down_.data<Span>(), across = across_.data<Span>(),
                         scale = op_.dropout.scale]<int N>(Pixel pixel, int64_t channel, int64_t offset) {
        const Routed<N> routed(
            pool, pixel, down[pixel.y], across[pixel.x], height, width,
            [&](int64_t row) { return dy.template at<N>(row, channel); },
            [&](int64_t row) { return routes.at<N>(row, channel); });
        for (int i = 0; i < N; ++i) to[offset + i] = routed.sums[i] * scale;
      };
      for_each_block(pixels.begin * channels, pixels.count() * channels, pool.rows.input, pool.columns.input,
                     channels, each);
    });
  }

 private:
  static Buffer covering_spans(const Window& axis) {
    return span_table(axis.input, [&](int coordinate) { return covering(axis, axis.output(), coordinate); });
  }

  EpilogueGradient op_;
  Buffer down_, across_;
};

/// The input's gradient without a pool.
class SlopeSource final : public PixelSource {
 public:
  explicit SlopeSource(const EpilogueGradient& op)
      : PixelSource(op.channels), op_(op), lanes_(op.channels), biases_(lanes_.repeat(op.bias, 0)) {}

  void read(Pixels pixels, float* to) const override {
    with_activation_table(op_.activation, [&]<class Table>() {
      vectorized([=, this] {
        Table activate(op_.activation, op_.negative_slope, Needs::slopes);
        Reader read_gradient(op_.dtype, op_.output_gradient);
        Reader read_point(op_.dtype, op_.point);
        DropoutFactors factors(op_.dropout);
        lanes_.for_each_run(pixels, [&](Run run) {
          const float* dy = read_gradient(run);
          const float* x = read_point(run);
          const float* b = biases_.data() + run.lane;
          const float* factor = factors.of(run);
          activate.fill(run.length, x, b);
          float* dx = to + run.offset;
          WICK_INDEPENDENT
          for (int i = 0; i < run.length; ++i) dx[i] = activate[i].chain(dy[i] * factor[i], x[i] + b[i]);
        });
      });
    });
  }
  void will_read(Pixels pixels, Prefetcher& prefetcher) const override {
    will_touch(op_.output_gradient, op_.dtype, channels, pixels, prefetcher);
    will_touch(op_.point, op_.dtype, channels, pixels, prefetcher);
  }

 private:
  EpilogueGradient op_;
  Lanes lanes_;
  LaneValues biases_;
};

}  // namespace

std::unique_ptr<PixelSink> epilogue_sink(const Epilogue& op) {
  const Window& rows = op.pool.rows;
  if (op.pool.on && (rows.size != 2 || rows.stride != 2 || rows.padding != 0)) return nullptr;
  return std::make_unique<InputSink>(op);
}

std::unique_ptr<PixelSource> input_gradient_source(const EpilogueGradient& op) {
  if (op.pool.on) return std::make_unique<RoutedSource>(op);
  return std::make_unique<SlopeSource>(op);
}

void Epilogue::cpu() const {
  if (count > 0) store_all(OutputSource(*this), count / channels, {dtype, output, output == input});
}

void EpilogueGradient::cpu() const {
  if (channels == 0) return;
  store_all(*input_gradient_source(*this), count / channels,
            {dtype, input_gradient, input_gradient == output_gradient, bias_gradient});
}

}  // namespace wick::kernels
