#include <wick/kernels/channels/cpu.h>
#include <wick/kernels/dropout/cpu.h>
#include <wick/kernels/epilogue/formulas.h>

namespace wick::kernels {
namespace {

/// The maxima of a run of outputs, and their taps.
struct Winners {
  void find(const Epilogue& op, Reader& input, Run run) {
    const auto each = [&](Pixel pixel, int64_t channel, int offset, int length) {
      float* best = values + offset;
      int* best_tap = taps + offset;
      bool first = true;
      for_each_tap(op.pool, pixel, [&](int64_t row, int tap) {
        const float* x = input(row * op.channels + channel, length);
        if (first) {
          WICK_INDEPENDENT
          for (int i = 0; i < length; ++i) {
            best[i] = x[i];
            best_tap[i] = tap;
          }
        } else {
          WICK_INDEPENDENT
          for (int i = 0; i < length; ++i) {
            const bool better = wins(x[i], best[i]);
            best[i] = better ? x[i] : best[i];
            best_tap[i] = better ? tap : best_tap[i];
          }
        }
        first = false;
      });
    };
    for_each_pixel(run, op.pool.rows.output(), op.pool.columns.output(), op.channels, each);
  }

  alignas(64) float values[kRun];
  alignas(64) int taps[kRun];
};

/// Collects the gradients that the routes send to a run of inputs.
void gather_routed(const EpilogueGradient& op, const Span* spans, Reader& output_gradient, Run run,
                   float* gradient) {
  const Pooling pool = op.pool;
  const int height = pool.rows.output();
  const int width = pool.columns.output();
  const float scale = op.dropout.scale;
  const auto each = [&](Pixel pixel, int64_t channel, int offset, int length) {
    const Span down = spans[pixel.y];
    const Span across = spans[pool.rows.input + pixel.x];
    float* sum = gradient + offset;
    for (int y = down.begin; y < down.end; ++y) {
      for (int x = across.begin; x < across.end; ++x) {
        const int64_t index = Pixel{pixel.image, y, x}.row(height, width) * op.channels + channel;
        const float* dy = output_gradient(index, length);
        const uint8_t* routes = pool.routes + index;
        const int tap = tap_number(pool, pixel, y, x);
        WICK_INDEPENDENT
        for (int i = 0; i < length; ++i) {
          const float scaled = dy[i] * scale;
          sum[i] += routes[i] == tap ? scaled : 0;
        }
      }
    }
  };
  std::fill_n(gradient, run.length, 0.0F);
  for_each_pixel(run, pool.rows.input, pool.columns.input, op.channels, each);
}

/// The windows that cover each row, and then each column, so that the pass needn't divide.
Buffer covering_spans(const Pooling& pool) {
  if (!pool.on) return {};
  Buffer spans((pool.rows.input + pool.columns.input) * sizeof(Span), Device::cpu);
  Span* next = spans.data<Span>();
  for (const Window& axis : {pool.rows, pool.columns}) {
    for (int coordinate = 0; coordinate < axis.input; ++coordinate)
      *next++ = covering(axis, axis.output(), coordinate);
  }
  return spans;
}

}  // namespace

void Epilogue::cpu() const {
  const Sweep sweep(count, channels);
  const Buffer biases = sweep.repeat(bias, 0);
  with_curve(activation, activation, [&]<class Curve>() {
    sweep.in_parallel([&](Sweep::Part part) {
      const Curve curve(activation);
      Reader read(dtype, input);
      Writer write(dtype, output);
      DropoutFactors factors(dropout);
      Winners winners;
      part.for_each_run([&](Run run) {
        if (pool.on) winners.find(*this, read, run);
        const float* x = pool.on ? winners.values : read(run);
        const float* b = biases.data<float>() + run.lane;
        const float* factor = factors.of(run);
        float* y = write.begin(run);
        WICK_INDEPENDENT
        for (int i = 0; i < run.length; ++i) y[i] = curve(x[i] + b[i]) * factor[i];
        write.end(run);

        if (pool.routes == nullptr) return;
        const kernels::Curve<false> clamp(activation);
        uint8_t* routes = pool.routes + run.index;
        WICK_INDEPENDENT
        for (int i = 0; i < run.length; ++i)
          routes[i] = route(winners.taps[i], clamp, x[i] + b[i], factor[i]);
      });
    });
  });
}

void EpilogueGradient::cpu() const {
  const Sweep sweep(count, channels);
  const Buffer biases = sweep.repeat(bias, 0);
  const Buffer sums = sweep.zeros();
  const Buffer spans = covering_spans(pool);
  with_curve(activation, activation, [&]<class Curve>() {
    sweep.in_parallel([&](Sweep::Part part) {
      const Curve curve(activation);
      Reader read_gradient(dtype, output_gradient);
      Reader read_point(dtype, point);
      Writer write(dtype, input_gradient);
      DropoutFactors factors(dropout);
      part.for_each_run([&](Run run) {
        float* dx = write.begin(run);
        if (pool.on) {
          gather_routed(*this, spans.data<Span>(), read_gradient, run, dx);
        } else {
          const float* dy = read_gradient(run);
          const float* x = read_point(run);
          const float* b = biases.data<float>() + run.lane;
          const float* factor = factors.of(run);
          WICK_INDEPENDENT
          for (int i = 0; i < run.length; ++i) dx[i] = curve.chain(dy[i] * factor[i], x[i] + b[i]);
        }
        write.end(run);

        if (bias_gradient.data == nullptr) return;
        float* sum = sums.data<float>() + part.own_lanes + run.lane;
        WICK_INDEPENDENT
        for (int i = 0; i < run.length; ++i) sum[i] += dx[i];
      });
    });
  });
  sweep.put_totals(sums, bias_gradient);
}

}  // namespace wick::kernels
