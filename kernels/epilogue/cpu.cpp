#include <wick/kernels/channels/cpu.h>
#include <wick/kernels/dropout/cpu.h>
#include <wick/kernels/epilogue/formulas.h>
#include <wick/kernels/pool/cpu.h>

namespace wick::kernels {
namespace {

/// The maxima of a run of outputs, and their taps.
[[gnu::noinline]] void find_winners(const Epilogue& op, Run run, float* values, int* taps) {
  with_floating_type(op.dtype, [&]<class T>() {
    const Pooling pool = op.pool;
    const BlockSource<T> input{static_cast<const T*>(op.input), op.channels,
                               int64_t{pool.rows.stride} * pool.columns.input};
    const auto each = [=]<int N>(Pixel pixel, int64_t channel, int offset) {
      Winners<N> winners;
      winners.find(pool, pixel, [&](int64_t row) { return input.template at<N>(row, channel); });
      for (int i = 0; i < N; ++i) values[offset + i] = winners.values[i];
      for (int i = 0; i < N; ++i) taps[offset + i] = winners.taps[i];
    };
    for_each_block(run, pool.rows.output(), pool.columns.output(), op.channels, each);
  });
}

/// The gradients of a run of inputs.
[[gnu::noinline]] void gather_routed(const EpilogueGradient& op, const Span* down, const Span* across,
                                     Run run, float* gradient) {
  with_floating_type(op.dtype, [&]<class T>() {
    const Pooling pool = op.pool;
    const int height = pool.rows.output();
    const int width = pool.columns.output();
    const BlockSource<T> dy{static_cast<const T*>(op.output_gradient), op.channels, width};
    const BlockSource<uint8_t> routes{pool.routes, op.channels, width};
    const auto each = [=, scale = op.dropout.scale]<int N>(Pixel pixel, int64_t channel, int offset) {
      const Routed<N> routed(
          pool, pixel, down[pixel.y], across[pixel.x], height, width,
          [&](int64_t row) { return dy.template at<N>(row, channel); },
          [&](int64_t row) { return routes.at<N>(row, channel); });
      read_ahead(gradient + offset, N * sizeof(float));  // A store fetches its line too.
      for (int i = 0; i < N; ++i) gradient[offset + i] = routed.sums[i] * scale;
    };
    for_each_block(run, pool.rows.input, pool.columns.input, op.channels, each);
  });
}

Buffer covering_spans(const Window& axis) {
  return span_table(axis.input, [&](int coordinate) { return covering(axis, axis.output(), coordinate); });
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
      alignas(64) float maxima[kRun];
      alignas(64) int taps[kRun];
      part.for_each_run([&](Run run) {
        if (pool.on) find_winners(*this, run, maxima, taps);
        const float* x = pool.on ? maxima : read(run);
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
        for (int i = 0; i < run.length; ++i) routes[i] = route(taps[i], clamp, x[i] + b[i], factor[i]);
      });
    });
  });
}

void EpilogueGradient::cpu() const {
  const Sweep sweep(count, channels);
  const Buffer biases = sweep.repeat(bias, 0);
  const Buffer sums = sweep.zeros();
  const Buffer down = covering_spans(pool.rows);
  const Buffer across = covering_spans(pool.columns);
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
          gather_routed(*this, down.data<Span>(), across.data<Span>(), run, dx);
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
