#include <wick/kernels/channels/cuda.h>
#include <wick/kernels/dropout/cuda.h>
#include <wick/kernels/epilogue/formulas.h>

namespace wick::kernels {
namespace {

template <class T, int N>
__global__ void __launch_bounds__(kBlock, kColumnBlocks) epilogue_kernel(Epilogue op, int height, int width) {
  const Column<N> column(op.channels);
  const auto bias = column.values(op.bias, 0);
  const DropoutMask mask = op.dropout.resolved();
  const Curve curve(op.activation);

  column.for_each_row(ceil_div(op.count - column.first, op.channels), [&](int64_t row) {
    const int64_t index = row * op.channels + column.first;
    const auto read = [&](int64_t from) {
      return load<N>(static_cast<const T*>(op.input) + from * op.channels + column.first);
    };
    Pack<float, N> x;
    Winners<N> winners{};
    if (op.pool.on) {
      winners.find(op.pool, Pixel::at(row, height, width), read);
      for (int i = 0; i < N; ++i) x[i] = winners.values[i];
    } else {
      x = read(row);
    }
    const auto factor = dropout_factors<N>(mask, index);
    Pack<float, N> y;
    for (int i = 0; i < N; ++i) y[i] = curve(x[i] + bias[i]) * factor[i];
    store(static_cast<T*>(op.output) + index, y);

    if (op.pool.routes == nullptr) return;
    Pack<uint8_t, N> routes;
    for (int i = 0; i < N; ++i)
      routes[i] = route(winners.taps[i], Curve<false>(op.activation), x[i] + bias[i], factor[i]);
    store(op.pool.routes + index, routes);
  });
}

template <class T, int N>
__global__ void __launch_bounds__(kBlock, kColumnBlocks)
    epilogue_gradient_kernel(EpilogueGradient op, int height, int width, float* partials) {
  const Column<N> column(op.channels);
  const auto bias = column.values(op.bias, 0);
  const DropoutMask mask = op.dropout.resolved();
  const Curve curve(op.activation);
  float sums[N] = {};

  column.for_each_row(ceil_div(op.count - column.first, op.channels), [&](int64_t row) {
    const int64_t index = row * op.channels + column.first;
    Pack<float, N> dx;
    if (op.pool.on) {
      const Pixel pixel = Pixel::at(row, op.pool.rows.input, op.pool.columns.input);
      const Routed<N> routed(
          op.pool, pixel, covering(op.pool.rows, height, pixel.y), covering(op.pool.columns, width, pixel.x),
          height, width,
          [&](int64_t from) {
            return load<N>(static_cast<const T*>(op.output_gradient) + from * op.channels + column.first);
          },
          [&](int64_t from) { return load<N, uint8_t>(op.pool.routes + from * op.channels + column.first); });
      for (int i = 0; i < N; ++i) dx[i] = routed.sums[i] * op.dropout.scale;
    } else {
      const auto dy = load<N>(static_cast<const T*>(op.output_gradient) + index);
      const auto x =
          op.point == nullptr ? Pack<float, N>{} : load<N>(static_cast<const T*>(op.point) + index);
      const auto factor = dropout_factors<N>(mask, index);
      for (int i = 0; i < N; ++i) dx[i] = curve.chain(dy[i] * factor[i], x[i] + bias[i]);
    }
    if (op.input_gradient != nullptr) store(static_cast<T*>(op.input_gradient) + index, dx);
    for (int i = 0; i < N; ++i) sums[i] += dx[i];
  });
  if (partials != nullptr) column.publish(sums, partials);
}

/// Calls `body.template operator()<T, N>(op, columns)`. Where channels play no part, the elements are dealt
/// into rows that suit the GPU instead, of which the last may be short.
template <class Operation, class Body>
void with_columns(Operation op, bool per_channel, bool all_aligned, Body&& body) {
  with_floating_type(op.dtype, [&]<class T>() {
    constexpr int n = kPackSize<T>;
    if (!per_channel && !op.pool.on) op.channels = int64_t{kWarp} * n;
    const bool whole_packs =
        op.channels % n == 0 && op.count % n == 0 && (!op.dropout.on() || op.dropout.sample_size % n == 0);
    with_pack_size<T>(whole_packs && all_aligned && aligned(op.pool.routes), [&]<int N>() {
      body.template operator()<T, N>(op, ColumnGrid(ceil_div(op.count, op.channels), op.channels / N));
    });
  });
}

}  // namespace

void Epilogue::cuda(const Stream& stream) const {
  if (count == 0) return;
  with_columns(*this, bias != nullptr, aligned(input, output),
               [&]<class T, int N>(const Epilogue& op, const ColumnGrid& columns) {
                 launch(epilogue_kernel<T, N>, columns.grid, columns.block, 0, stream, op, pool.rows.output(),
                        pool.columns.output());
               });
}

void EpilogueGradient::cuda(const Stream& stream) const {
  if (channels == 0) return;
  with_columns(*this, bias != nullptr || bias_gradient.data != nullptr,
               aligned(output_gradient, point, input_gradient),
               [&]<class T, int N>(const EpilogueGradient& op, const ColumnGrid& columns) {
                 const ChannelSums sums(columns, channels, bias_gradient);
                 launch(epilogue_gradient_kernel<T, N>, columns.grid, columns.block, 0, stream, op,
                        pool.rows.output(), pool.columns.output(), sums.partials());
                 sums.finish(stream);
               });
}

}  // namespace wick::kernels
