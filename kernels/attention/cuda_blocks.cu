// Attention as batched products around a softmax, a block of queries at a time.

#include <array>
#include <vector>

#include <wick/kernels/attention/cuda.h>
#include <wick/kernels/attention/cuda_places.h>
#include <wick/kernels/attention/formulas.h>
#include <wick/kernels/copy/copy.h>
#include <wick/kernels/dropout/cuda.h>
#include <wick/kernels/matmul/matmul.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/cuda_tools.h>
#include <wick/kernels/runtime/math.h>
#include <wick/kernels/runtime/memory.h>

namespace wick::kernels::attention {
namespace {

/// A thread takes so many neighbouring scores at once. They share a draw of dropout.
constexpr int kSpan = DropoutMask::kGroup;
using Span = Pack<float, kSpan>;

template <class T>
__device__ void add_mask_terms(Span& scores, const T* terms, int64_t stride, int64_t count) {
  for (int i = 0; i < kSpan; ++i) {
    if (i < count) scores[i] += mask_term(terms[i * stride]);
  }
}

/// One query's row of a block.
struct ScoreRow {
  __device__ ScoreRow(const Attention& op, const ScoreBlock& block, int64_t row, const Place& at)
      : start(row * block.columns),
        query(block.first + at.row),
        seen(op.keys_seen(query + 1)),
        sample(at.sample),
        in_sample(at.head * op.queries + query),
        in_mask(op.mask.offset(sample, at.head, query, 0)) {}

  __device__ Span scores(const Attention& op, const ScoreBlock& block, int64_t column) const {
    Span span = load<kSpan>(block.products + start + column);
    for (int i = 0; i < kSpan; ++i) span[i] *= op.scale;
    const auto add = [&](const auto* terms) {
      add_mask_terms(span, terms + in_mask + column * op.mask.strides[3], op.mask.strides[3], seen - column);
    };
    if (op.mask.data != nullptr) {
      if (op.mask.dtype == DType::float32) {
        add(static_cast<const float*>(op.mask.data));
      } else if (op.mask.dtype == DType::float16) {
        add(static_cast<const Float16*>(op.mask.data));
      } else if (op.mask.dtype == DType::bfloat16) {
        add(static_cast<const BFloat16*>(op.mask.data));
      } else {
        add(static_cast<const uint8_t*>(op.mask.data));
      }
    }
    for (int i = 0; i < kSpan; ++i) span[i] = column + i < seen ? span[i] : -INFINITY;
    return span;
  }

  __device__ Span factors(const Attention& op, const DropoutMask& dropout, int64_t column) const {
    if (!dropout.on()) return filled<kSpan>(1);
    return dropout_factors_at<kSpan>(dropout, sample,
                                     static_cast<uint64_t>(in_sample * op.padded_keys() + column));
  }

  int64_t start, query, seen, sample, in_sample, in_mask;
};

/// A warp takes a row, and reads it twice: for its sums, which follow the largest score so far, and to write.
template <class T, bool Backward>
__global__ void __launch_bounds__(kBlock)
    attention_weights_kernel(Attention op, ScoreBlock block, Places places, bool keeps_slopes) {
  const DropoutMask dropout = op.dropout.resolved();
  grid_stride(places.count(), [&](int64_t index) {
    const ScoreRow row(op, block, index / kWarp, places[index]);
    const int64_t first_column = index % kWarp * kSpan;
    float largest = -INFINITY;
    float sum = 0;
    float mean = 0;  // Of the weights' gradients.
    const auto raise_largest = [&](float higher) {
      const float shrink = Decay()(largest - score_shift(higher));
      largest = higher;
      sum *= shrink;
      mean *= shrink;
    };
#pragma unroll 1
    for (int64_t column = first_column; column < row.seen; column += kWarp * kSpan) {
      const Span scores = row.scores(op, block, column);
      float most = largest;
      for (int i = 0; i < kSpan; ++i) most = fmaxf(most, scores[i]);
      raise_largest(most);
      Span exponentials;
      for (int i = 0; i < kSpan; ++i) sum += exponentials[i] = Decay()(scores[i] - score_shift(largest));
      if constexpr (Backward) {
        const Span slopes = load<kSpan>(block.slopes + row.start + column);
        const Span factors = row.factors(op, dropout, column);
        for (int i = 0; i < kSpan; ++i) mean += exponentials[i] * factors[i] * slopes[i];
      }
    }
    raise_largest(warp_reduce(largest, [](float a, float b) { return fmaxf(a, b); }));
    sum = warp_reduce(sum);
    const float shift = score_shift(largest);
    const float factor = weight_factor(sum);
    if constexpr (Backward) mean = warp_reduce(mean) * factor;
    if (!Backward && first_column == 0)
      op.statistics[row.sample * op.heads * op.queries + row.in_sample] =
          sum == 0 ? 0 : shift + logarithm(sum);

#pragma unroll 1
    for (int64_t column = first_column; column < block.columns; column += kWarp * kSpan) {
      Span weights = filled<kSpan>(0);
      Span slopes = filled<kSpan>(0);
      if (column < row.seen) {
        const Span scores = row.scores(op, block, column);
        const Span factors = row.factors(op, dropout, column);
        if constexpr (Backward) slopes = load<kSpan>(block.slopes + row.start + column);
        for (int i = 0; i < kSpan; ++i) {
          const float weight = Decay()(scores[i] - shift) * factor;
          weights[i] = weight * factors[i];
          slopes[i] = weight * (slopes[i] * factors[i] - mean);
        }
      }
      store(static_cast<T*>(block.weights) + row.start + column, weights);
      if constexpr (Backward) {
        if (keeps_slopes) store(block.slopes + row.start + column, slopes);
        for (int i = 0; i < kSpan; ++i) slopes[i] *= op.scale;
        store(static_cast<T*>(block.product_slopes) + row.start + column, slopes);
      }
    }
  });
}

/// Scratch space for dense matrices [batch, heads, rows, columns], of which some rows may be used.
class Matrices {
 public:
  Matrices(DType dtype, int64_t batch, int64_t heads, int64_t rows, int64_t columns)
      : dtype_(dtype),
        batch_(batch),
        heads_(heads),
        rows_(rows),
        columns_(columns),
        buffer_(bytes(), Device::cuda) {}

  void* data() const { return buffer_.data(); }
  void zero() const { zero_bytes(data(), Device::cuda, bytes()); }
  /// From now on it has fewer rows, and is dense with those.
  void shorten(int64_t rows) { rows_ = rows; }

  /// As a factor of `count` products, each of which takes its share of the matrices as one.
  Factor factor(int64_t count, bool transposed = false) const {
    return {data(), transposed, batch_ * heads_ * rows_ * columns_ / count};
  }

  /// Copy between its first `count` rows and those of a tensor from `first` on.
  void read(DType dtype, const Heads& from, int64_t first, int64_t count, const Stream& stream) const {
    Copy{indexer(own(), from, count), dtype, dtype_, address(dtype, from, first), data()}.cuda(stream);
  }
  void write(DType dtype, const Heads& to, int64_t first, int64_t count, const Stream& stream) const {
    Copy{indexer(to, own(), count), dtype_, dtype, data(), address(dtype, to, first)}.cuda(stream);
  }

 private:
  size_t bytes() const { return batch_ * heads_ * rows_ * columns_ * size_of(dtype_); }
  Heads own() const { return {data(), heads_ * rows_ * columns_, rows_ * columns_, columns_}; }

  static void* address(DType dtype, const Heads& heads, int64_t row) {
    return static_cast<char*>(heads.data) + row * heads.row_stride * size_of(dtype);
  }

  Copy::Indexer indexer(const Heads& to, const Heads& from, int64_t count) const {
    const std::array<std::vector<int64_t>, 2> strides{
        {{to.batch_stride, to.head_stride, to.row_stride, 1},
         {from.batch_stride, from.head_stride, from.row_stride, 1}}};
    return {{batch_, heads_, count, columns_}, strides};
  }

  DType dtype_;
  int64_t batch_, heads_, rows_, columns_;
  Buffer buffer_;
};

/// What both passes hold. There is a product for each head of keys, whose rows are the block's queries in all
/// the heads that share it. The keys are padded with zeros, so that tensor cores can take the scores' rows.
class BlockedPass {
 public:
  BlockedPass(const Attention& op, const Stream& stream)
      : op_(op),
        stream_(stream),
        products_(op.batch * op.key_heads),
        most_queries_(choose_block(op)),
        keys_(per_key(op.dtype, op.features)),
        values_(per_key(op.dtype, op.value_features)),
        queries_(per_query(op.dtype, op.features)),
        scores_(per_query(DType::float32, op.padded_keys())),
        weights_(per_query(op.dtype, op.padded_keys())) {
    if (op.keys < op.padded_keys()) {
      keys_.zero();
      values_.zero();
    }
    keys_.read(op.dtype, op.key, 0, op.keys, stream);
    values_.read(op.dtype, op.value, 0, op.keys, stream);
  }

  void forward() {
    Matrices outputs = per_query(op_.dtype, op_.value_features);
    for (int64_t first = 0; first < op_.queries; first += most_queries_) {
      const ScoreBlock block = start(first, round_up(op_.keys_seen(first + most_queries_), kSpan));
      launch_weights<false>(block, false);
      outputs.shorten(block.count);
      multiply(rows_of(block), op_.value_features, block.columns, dense(block, block.weights),
               values_.factor(products_), op_.dtype, outputs.data());
      outputs.write(op_.dtype, op_.output, first, block.count, stream_);
    }
  }

  void backward(const AttentionGradient& gradient) {
    Matrices given = per_query(op_.dtype, op_.value_features);
    const Matrices slopes = per_query(DType::float32, op_.padded_keys());
    const Matrices product_slopes = per_query(op_.dtype, op_.padded_keys());
    const Matrices key_sums = per_key(DType::float32, op_.features);
    const Matrices value_sums = per_key(DType::float32, op_.value_features);
    if (op_.count_rows() == 0) {
      key_sums.zero();
      value_sums.zero();
    }
    for (int64_t first = 0; first < op_.queries && op_.heads > 0; first += most_queries_) {
      // Every block takes all the keys, since a product's results can't lie further apart than their size.
      ScoreBlock block = start(first, op_.padded_keys());
      block.slopes = static_cast<float*>(slopes.data());
      block.product_slopes = product_slopes.data();
      const int64_t rows = rows_of(block);
      given.shorten(block.count);
      given.read(op_.dtype, gradient.output_gradient, first, block.count, stream_);
      multiply(rows, block.columns, op_.value_features, given.factor(products_),
               values_.factor(products_, true), DType::float32, block.slopes);
      launch_weights<true>(block, gradient.sums_mask_gradient());
      if (gradient.sums_mask_gradient()) add_mask_gradient(gradient, block, stream_);
      multiply(block.columns, op_.value_features, rows, dense(block, block.weights, true),
               given.factor(products_), DType::float32, value_sums.data(), first > 0);
      multiply(block.columns, op_.features, rows, dense(block, block.product_slopes, true),
               queries_.factor(products_), DType::float32, key_sums.data(), first > 0);
      // The queries are done with, and their gradients take their place.
      multiply(rows, op_.features, block.columns, dense(block, block.product_slopes), keys_.factor(products_),
               op_.dtype, queries_.data());
      queries_.write(op_.dtype, gradient.query_gradient, first, block.count, stream_);
    }
    key_sums.write(op_.dtype, gradient.key_gradient, 0, op_.keys, stream_);
    value_sums.write(op_.dtype, gradient.value_gradient, 0, op_.keys, stream_);
  }

 private:
  static int64_t choose_block(const Attention& op) {
    const BlockSize& size = context().state<BlockSize>();
    const int64_t fitting = size.scores / std::max<int64_t>(1, op.batch * op.heads * op.padded_keys());
    const int64_t blocks = std::max<int64_t>(1, ceil_div(op.queries, std::max(fitting, size.least_queries)));
    return ceil_div(op.queries, blocks);
  }

  Matrices per_key(DType dtype, int64_t columns) const {
    return {dtype, op_.batch, op_.key_heads, op_.padded_keys(), columns};
  }
  Matrices per_query(DType dtype, int64_t columns) const {
    return {dtype, op_.batch, op_.heads, most_queries_, columns};
  }

  int64_t rows_of(const ScoreBlock& block) const { return op_.heads / op_.key_heads * block.count; }

  /// One of the block's matrices, as a factor.
  Factor dense(const ScoreBlock& block, const void* data, bool transposed = false) const {
    return {data, transposed, rows_of(block) * block.columns};
  }

  void multiply(int64_t rows, int64_t columns, int64_t depth, Factor left, Factor right, DType result_dtype,
                void* result, bool accumulate = false) const {
    Matmul{op_.dtype, result_dtype, rows, columns, depth, left, right, result, accumulate, products_}.cuda(
        stream_);
  }

  /// Reads the block of queries from `first` on, and multiplies it by so many keys.
  ScoreBlock start(int64_t first, int64_t columns) {
    const ScoreBlock block{first, std::min(most_queries_, op_.queries - first), columns,
                           static_cast<float*>(scores_.data()), weights_.data()};
    queries_.shorten(block.count);
    queries_.read(op_.dtype, op_.query, first, block.count, stream_);
    multiply(rows_of(block), columns, op_.features, queries_.factor(products_), keys_.factor(products_, true),
             DType::float32, block.products);
    return block;
  }

  template <bool Backward>
  void launch_weights(const ScoreBlock& block, bool keeps_slopes) const {
    const Places places(op_.batch, op_.heads, block.count, kWarp);
    with_floating_type(op_.dtype, [&]<class T>() {
      launch(attention_weights_kernel<T, Backward>, grid_for(places.count()), kBlock, 0, stream_, op_, block,
             places, keeps_slopes);
    });
  }

  const Attention& op_;
  const Stream& stream_;
  int64_t products_, most_queries_;
  Matrices keys_, values_, queries_, scores_, weights_;
};

}  // namespace

void run_in_blocks(const Attention& op, const Stream& stream) { BlockedPass(op, stream).forward(); }

void run_in_blocks(const AttentionGradient& op, const Stream& stream) {
  if (op.mask_gradient != nullptr)
    zero_bytes(op.mask_gradient, Device::cuda, op.forward.mask.count() * sizeof(float));
  if (op.forward.batch * op.forward.key_heads > 0) BlockedPass(op.forward, stream).backward(op);
}

}  // namespace wick::kernels::attention
