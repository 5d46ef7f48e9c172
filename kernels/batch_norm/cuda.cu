#include <wick/kernels/batch_norm/formulas.h>
#include <wick/kernels/channels/cuda.h>

namespace wick::kernels {
namespace {

/// A thread's N channels of the formula, and its reads of the tensors that all three passes share.
template <class T, int N>
struct Channels : Column<N> {
  __device__ explicit Channels(const BatchNormTerms& terms)
      : Column<N>(terms.channels),
        before(terms.before),
        after(terms.after),
        input_bias(this->values(terms.input_bias, 0)),
        mean(this->values(terms.mean, 0)),
        inverse_deviation(this->values(terms.inverse_deviation, 1)),
        weight(this->values(terms.weight, 1)),
        bias(this->values(terms.bias, 0)) {}

  __device__ ChannelFormula<Curve<>> operator[](int i) const {
    return {before, after, input_bias[i], mean[i], inverse_deviation[i], weight[i], bias[i]};
  }

  /// Calls `body(index, input, residual)` for each of the thread's packs.
  template <class Body>
  __device__ void for_each_pack(const BatchNormTerms& terms, Body body) const {
    this->for_each_row(terms.rows, [&](int64_t row) {
      const int64_t index = row * terms.channels + this->first;
      body(index, load<N>(static_cast<const T*>(terms.input) + index),
           terms.residual == nullptr ? Pack<float, N>{}
                                     : load<N>(static_cast<const T*>(terms.residual) + index));
    });
  }

  Curve<> before, after;
  Pack<float, N> input_bias, mean, inverse_deviation, weight, bias;
};

template <class T, int N>
__global__ void __launch_bounds__(kBlock, kColumnBlocks)
    measure_kernel(BatchNormTerms terms, Moments* partials) {
  const Column<N> column(terms.channels);
  const auto bias = column.values(terms.input_bias, 0);
  const Curve before(terms.before);
  float from[N] = {};
  for (int i = 0; i < N; ++i) {
    if (column.active) from[i] = origin(terms, column.first + i);
  }
  Moments own[N] = {};
  float count = 0;
  column.for_each_row(terms.rows, [&](int64_t row) {
    const auto x = load<N>(static_cast<const T*>(terms.input) + row * terms.channels + column.first);
    const float share = 1 / ++count;  // One division for all N channels.
    for (int i = 0; i < N; ++i) observe(before(x[i] + bias[i]) - from[i], share, own[i].mean, own[i].squares);
  });
  for (Moments& moments : own) moments.count = count;
  column.publish(own, partials, MergeMoments{});
}

__global__ void __launch_bounds__(kBlock)
    join_moments_kernel(BatchNormMeasure op, const Moments* partials, int64_t parts) {
  join_partials(
      partials, op.terms.channels, parts, [&](int64_t channel, Moments own) { finish(op, channel, own); },
      MergeMoments{});
}

__global__ void __launch_bounds__(kBlock) settle_kernel(BatchNormSettle op) {
  grid_stride(op.terms.channels, [&](int64_t channel) { finish(op, channel); });
}

template <class T, int N>
__global__ void __launch_bounds__(kBlock, kColumnBlocks) normalize_kernel(BatchNormApply op) {
  const Channels<T, N> channels(op.terms);
  channels.for_each_pack(op.terms,
                         [&](int64_t index, const Pack<float, N>& x, const Pack<float, N>& residual) {
                           Pack<float, N> y;
                           for (int i = 0; i < N; ++i) y[i] = channels[i].output(x[i], residual[i]);
                           store(static_cast<T*>(op.output) + index, y);
                         });
}

template <class T, int N>
__global__ void __launch_bounds__(kBlock, kColumnBlocks)
    sum_gradient_kernel(BatchNormSumGradient op, GradientSums* partials) {
  const Channels<T, N> channels(op.terms);
  GradientSums sums[N] = {};
  channels.for_each_pack(
      op.terms, [&](int64_t index, const Pack<float, N>& x, const Pack<float, N>& residual) {
        const auto dy = load<N>(static_cast<const T*>(op.output_gradient) + index);
        for (int i = 0; i < N; ++i) {
          const float gradient = channels[i].affine_gradient(dy[i], x[i], residual[i]);
          sums[i] = sums[i] + GradientSums{gradient, gradient * channels[i].normalized(x[i])};
        }
      });
  channels.publish(sums, partials);
}

__global__ void __launch_bounds__(kBlock)
    join_gradient_kernel(BatchNormSumGradient op, const GradientSums* partials, int64_t parts) {
  join_partials(partials, op.terms.channels, parts,
                [&](int64_t channel, GradientSums sums) { finish(op, channel, sums); });
}

template <class T, int N>
__global__ void __launch_bounds__(kBlock, kColumnBlocks)
    input_gradient_kernel(BatchNormInputGradient op, float* partials) {
  const Channels<T, N> channels(op.terms);
  GradientSums means[N] = {};
  for (int i = 0; i < N; ++i) {
    if (channels.active) means[i] = mean_gradients(op, channels.first + i);
  }
  float sums[N] = {};
  channels.for_each_pack(op.terms,
                         [&](int64_t index, const Pack<float, N>& x, const Pack<float, N>& residual) {
                           auto gradient = load<N>(static_cast<const T*>(op.output_gradient) + index);
                           for (int i = 0; i < N; ++i)
                             gradient[i] = channels[i].affine_gradient(gradient[i], x[i], residual[i]);
                           if (op.residual_gradient != nullptr)
                             store(static_cast<T*>(op.residual_gradient) + index, gradient);
                           for (int i = 0; i < N; ++i) {
                             gradient[i] = channels[i].input_gradient(gradient[i], x[i], means[i]);
                             sums[i] += gradient[i];
                           }
                           if (op.input_gradient != nullptr)
                             store(static_cast<T*>(op.input_gradient) + index, gradient);
                         });
  if (partials != nullptr) channels.publish(sums, partials);
}

/// Calls `body.template operator()<T, N>(columns)` with the widest packs that the tensors allow.
template <class Body>
void with_columns(const BatchNormTerms& terms, bool others_aligned, Body&& body) {
  if (terms.channels == 0) return;
  with_floating_type(terms.dtype, [&]<class T>() {
    const bool wide =
        terms.channels % kPackSize<T> == 0 && aligned(terms.input, terms.residual) && others_aligned;
    with_pack_size<T>(
        wide, [&]<int N>() { body.template operator()<T, N>(ColumnGrid(terms.rows, terms.channels / N)); });
  });
}

}  // namespace

void BatchNormMeasure::cuda(const Stream& stream) const {
  with_columns(terms, true, [&]<class T, int N>(const ColumnGrid& columns) {
    const Buffer partials = columns.partials<Moments>(terms.channels);
    launch(measure_kernel<T, N>, columns.grid, columns.block, 0, stream, terms, partials.data<Moments>());
    launch(join_moments_kernel, grid_for(terms.channels * kWarp), kBlock, 0, stream, *this,
           partials.data<Moments>(), columns.grid.y);
  });
}

void BatchNormSettle::cuda(const Stream& stream) const {
  launch(settle_kernel, grid_for(terms.channels), kBlock, 0, stream, *this);
}

void BatchNormApply::cuda(const Stream& stream) const {
  with_columns(terms, aligned(output), [&]<class T, int N>(const ColumnGrid& columns) {
    launch(normalize_kernel<T, N>, columns.grid, columns.block, 0, stream, *this);
  });
}

void BatchNormSumGradient::cuda(const Stream& stream) const {
  with_columns(terms, aligned(output_gradient), [&]<class T, int N>(const ColumnGrid& columns) {
    const Buffer partials = columns.partials<GradientSums>(terms.channels);
    launch(sum_gradient_kernel<T, N>, columns.grid, columns.block, 0, stream, *this,
           partials.data<GradientSums>());
    launch(join_gradient_kernel, grid_for(terms.channels * kWarp), kBlock, 0, stream, *this,
           partials.data<GradientSums>(), columns.grid.y);
  });
}

void BatchNormInputGradient::cuda(const Stream& stream) const {
  with_columns(terms, aligned(output_gradient, input_gradient, residual_gradient),
               [&]<class T, int N>(const ColumnGrid& columns) {
                 const ChannelSums bias_sums(columns, terms.channels, input_bias_gradient);
                 launch(input_gradient_kernel<T, N>, columns.grid, columns.block, 0, stream, *this,
                        bias_sums.partials());
                 bias_sums.finish(stream);
               });
}

}  // namespace wick::kernels
