#include <wick/kernels/batch_norm/cuda.h>

namespace wick::kernels {
namespace {

/// The form that takes the options for the end of a ResNet's block.
using BlockEnd = NormForm<NoActivation, OnlyRelu, true>;

/// A thread sums its values' distances from its own first one, and their squares. That is three instructions
/// a value, with no division. The first value is about a deviation from the mean, so taking the mean's share
/// out of the squares afterwards cancels little, and an outlier there touches only this thread's few values.
template <class T, int N, class Form>
__device__ void measure(const BatchNormForward& op, const Column<N, typename Form::Index>& column) {
  using Index = typename Form::Index;
  const BatchNormTerms& terms = op.terms;
  const auto bias = column.values(terms.input_bias, kNothing);
  const typename Form::Before before(terms.before, terms.negative_slope);
  const auto read = [&](Index row) {
    return load_stored<N>(static_cast<const T*>(terms.input) + column.index(row));
  };
  const auto activated = [&](const Stored<T, N>& stored) {
    auto x = stored.unpack();
    for (int i = 0; i < N; ++i) x[i] += bias[i];
    const auto activation = before.at(x);
    for (int i = 0; i < N; ++i) x[i] = activation[i](x[i]);
    return x;
  };

  Moments own[N] = {};
  if (column.active() && column.first_row() < terms.rows) {
    const auto origins = read(0);
    const auto first = activated(read(column.first_row()));
    float sums[N] = {};
    float squares[N] = {};
    column.template for_each_row<rows_in_flight<Form>(1, Form::Before::kLong)>(
        terms.rows, read, [&](Index, const Stored<T, N>& stored) {
          const auto x = activated(stored);
          for (int i = 0; i < N; ++i) {
            const float distance = x[i] - first[i];
            sums[i] += distance;
            squares[i] += distance * distance;
          }
        });
    const auto from = activated(origins);
    const auto count = static_cast<float>(column.row_count(terms.rows));
    const float share = 1 / count;
    for (int i = 0; i < N; ++i) {
      const float mean = sums[i] * share;
      const float about_mean = squares[i] - sums[i] * mean;
      own[i] = {count, first[i] - from[i] + mean, about_mean < 0 ? 0 : about_mean};
    }
  }
  column.reduce(own, [&](int64_t channel, Moments all) { finish(op, channel, all); }, MergeMoments{});
}

template <class T, int N, class Form>
__device__ void normalize(const BatchNormForward& op, const Column<N, typename Form::Index>& column) {
  using Channels = NormChannels<T, N, Form>;
  constexpr bool ends_block = std::is_same_v<Form, BlockEnd>;
  const Channels channels(op.terms, column);
  BatchNormTerms residual_terms = op.residual_norm;  // Without statistics, they change no value.
  PlainNorm::fix(residual_terms);
  const NormChannels<T, N, std::conditional_t<ends_block, PlainNorm, Form>> residual_norm(residual_terms,
                                                                                          column);
  column.template for_each_row<Channels::depth()>(
      op.terms.rows, [&](auto row) { return channels.read(column.index(row)); },
      [&](auto row, const typename Channels::Row& stored) {
        auto values = stored.input.unpack();
        auto residual = channels.residual(stored);
        if constexpr (ends_block) {
          const auto formulas = residual_norm.at(residual);
          for (int i = 0; i < N; ++i) residual[i] = formulas(i).output(residual[i], kNothing);
        }
        const auto formulas = channels.at(values, residual);
        unsigned gates = 0;
        for (int i = 0; i < N; ++i) {
          if (formulas(i).affine_gradient(1, values[i], residual[i]) != 0) gates |= 1U << i;
          values[i] = formulas(i).output(values[i], residual[i]);
        }
        store(static_cast<T*>(op.output) + column.index(row), values);
        if (ends_block && op.terms.gates != nullptr) op.terms.gates[column.index(row) / N] = gates;
      });
}

template <class T, int N, class Form>
__global__ void __launch_bounds__(kBlock, kColumnBlocks)
    batch_norm_kernel(Columns columns, BatchNormForward op) {
  Form::fix(op.terms);
  const Column<N, typename Form::Index> column(columns, op.terms.channels);
  if (op.passes.reduce) measure<T, N, Form>(op, column);
  __syncthreads();  // If both passes run here, this block wrote its channels' statistics.
  if (op.passes.map) normalize<T, N, Form>(op, column);
}

__global__ void __launch_bounds__(kBlock) finalize_statistics_kernel(FinalizeStatistics op) {
  grid_stride(op.terms.channels, [&](int64_t channel) { finish(op, channel); });
}

}  // namespace

void BatchNormForward::cuda(const Stream& stream) const {
  BatchNormForward op = *this;
  op.passes.map = passes.map && !terms.pool.on;
  // Backward doesn't read a residual without an activation after it, and has gates for ReLU.
  with_norm_form<BlockEnd, NormForm<NoActivation, NoActivation, true>>(
      terms, aligned(output), [&]<class T, int N, class Form>(const ColumnMatrix& matrix) {
        launch_passes(batch_norm_kernel<T, N, Form>, op,
                      ColumnGrid::for_sums(matrix, sizeof(Moments), kRowsForOneLaunch),
                      ColumnGrid::for_map(matrix), stream);
      });
  if (passes.map && terms.pool.on) launch_pooled(*this, stream);
}

void FinalizeStatistics::cuda(const Stream& stream) const {
  launch(finalize_statistics_kernel, grid_for(terms.channels), kBlock, 0, stream, *this);
}

}  // namespace wick::kernels
