// A block of queries goes past the keys a block at a time. Each query keeps its largest score so far, and the
// sums of its exponentials and of the values that they weight; when the largest score rises, both sums are
// scaled down to match (Milakov and Gimelshein, 2018).

#include <atomic>
#include <cmath>

#include <wick/kernels/attention/cpu_tiles.h>
#include <wick/kernels/attention/formulas.h>
#include <wick/kernels/loops/share_arrays.h>
#include <wick/kernels/matmul/gemm.h>
#include <wick/kernels/runtime/math.h>

namespace wick::kernels {
namespace attention {
namespace {

// With heads of 64 features, two blocks stay in half a megabyte of L2. The more queries, the fewer copies of
// each key are made.
constexpr int64_t kForwardQueries = 512;
constexpr int64_t kForwardKeys = 216;

/// One thread's part of the pass.
class ForwardPass {
 public:
  ForwardPass(const Attention& op, int64_t query_block, Scratch& scratch)
      : op_(op),
        key_block_(even_block(std::max<int64_t>(op.keys, 1), kForwardKeys, kTileRows)),
        query_panels_(scratch.take_panels(query_block, op.features)),
        output_panels_(scratch.take_panels(query_block, op.value_features)),
        largest_(scratch.take_panels(query_block, 1)),
        sums_(scratch.take_panels(query_block, 1)),
        keys_(scratch.take(key_block_, op.features)),
        values_(scratch.take(key_block_, op.value_features)),
        scores_{scratch.take_panels(1, key_block_), width_},
        factors_{scratch.take_panels(1, key_block_), width_},
        spare_(scratch.take(width_, std::max({key_block_, op.features, op.value_features}))) {}

  void attend(const Rows& queries) const {
    for (int64_t row = 0; row < queries.count; row += width_) start(queries.part(row, width_), row);
    const Rows seen{queries.sample, queries.head / (op_.heads / op_.key_heads), 0,
                    op_.keys_seen(queries.end())};
    for (int64_t key = 0; key < seen.count; key += key_block_) {
      const Rows keys = seen.part(key, key_block_);
      read_rows(op_.dtype, op_.key, keys, op_.features, keys_);
      read_rows(op_.dtype, op_.value, keys, op_.value_features, values_);
      for (int64_t row = 0; row < queries.count; row += width_) {
        const Tile tile = Tile::seen(op_, queries.part(row, width_), keys);
        if (tile.keys.count > 0) add_tile(tile, row);
      }
    }
    for (int64_t row = 0; row < queries.count; row += width_) finish(queries.part(row, width_), row);
  }

 private:
  // Each of these works on the panel that starts at a row of the block.

  Floats outputs_at(int64_t row) const { return {output_panels_ + row * op_.value_features, width_}; }

  void start(const Rows& queries, int64_t row) const {
    read_rows(op_.dtype, op_.query, queries, op_.features, spare_);
    scale_rows(spare_, queries.count, op_.features, op_.scale);
    rows_to_panels(spare_, queries.count, op_.features, query_panels_ + row * op_.features);
    std::fill_n(outputs_at(row).data, op_.value_features * width_, 0.0F);
    std::fill_n(largest_ + row, width_, -INFINITY);
    std::fill_n(sums_ + row, width_, 0.0F);
  }

  void add_tile(const Tile& tile, int64_t row) const {
    tile.compute_scores(op_, keys_, query_panels_ + row * op_.features, scores_, spare_);
    exponentiate(tile, row);
    if (op_.dropout.on()) drop(tile);
    multiply_by_panels(op_.value_features, columns_of(tile.queries), tile.keys.count,
                       values_.matrix().transposed(), scores_, outputs_at(row), true);
  }

  /// Turns the scores into exponentials, and brings the sums so far to the same scale.
  void exponentiate(const Tile& tile, int64_t row) const {
    with_vectors([scores = scores_, outputs = outputs_at(row), largest = largest_ + row, sums = sums_ + row,
                  keys = tile.keys.count, columns = columns_of(tile.queries),
                  features = tile.keys.first == 0 ? 0 : op_.value_features]<class V>() WICK_INLINE {
      for (int64_t column = 0; column < columns; column += kLanes<V>) {
        const V before = load_vector<V>(largest + column);
        const V most = largest_of<V>(scores.from(0, column), keys, before);
        store_vector(largest + column, most);
        const V shift = map_lanes(most, score_shift);
        V sum{};
        for (int64_t key = 0; key < keys; ++key) {
          const V exponentials = map_lanes(load_vector<V>(scores[key] + column) - shift, Decay());
          store_vector(scores[key] + column, exponentials);
          sum += exponentials;
        }
        const V shrink = map_lanes(before - shift, Decay());
        store_vector(sums + column, load_vector<V>(sums + column) * shrink + sum);
        for (int64_t i = 0; i < features; ++i)
          store_vector(outputs[i] + column, load_vector<V>(outputs[i] + column) * shrink);
      }
    });
  }

  /// Passes over NaN. Four maxima go side by side, so that no comparison waits for the one before.
  template <class V>
  WICK_INLINE static V largest_of(Floats scores, int64_t keys, const V& before) {
    const auto raise = [](V& most, const V& other) WICK_INLINE { most = other > most ? other : most; };
    V most[4] = {before, before, before, before};
    int64_t key = 0;
    for (; key + 4 <= keys; key += 4) {
      WICK_UNROLL for (int i = 0; i < 4; ++i) raise(most[i], load_vector<V>(scores[key + i]));
    }
    for (; key < keys; ++key) raise(most[0], load_vector<V>(scores[key]));
    WICK_UNROLL for (int i = 1; i < 4; ++i) raise(most[0], most[i]);
    return most[0];
  }

  void drop(const Tile& tile) const {
    tile.draw_factors(op_, factors_, spare_);
    with_vectors([scores = scores_, factors = factors_, keys = tile.keys.count,
                  columns = columns_of(tile.queries)]<class V>() WICK_INLINE {
      for (int64_t column = 0; column < columns; column += kLanes<V>) {
        for (int64_t key = 0; key < keys; ++key) {
          float* at = scores[key] + column;
          store_vector(at, load_vector<V>(at) * load_vector<V>(factors[key] + column));
        }
      }
    });
  }

  void finish(const Rows& queries, int64_t row) const {
    float* shifts =
        op_.statistics + (queries.sample * op_.heads + queries.head) * op_.queries + queries.first;
    for (int64_t i = 0; i < queries.count; ++i) {
      shifts[i] = score_shift(largest_[row + i]);
      shifts[op_.count_rows() + i] = sums_[row + i] = weight_factor(sums_[row + i]);
    }
    const Floats outputs = outputs_at(row);
    with_vectors([outputs, factors = sums_ + row, features = op_.value_features,
                  columns = columns_of(queries)]<class V>() WICK_INLINE {
      for (int64_t column = 0; column < columns; column += kLanes<V>) {
        const V factor = load_vector<V>(factors + column);
        for (int64_t i = 0; i < features; ++i)
          store_vector(outputs[i] + column, load_vector<V>(outputs[i] + column) * factor);
      }
    });
    panels_to_rows(outputs.data, queries.count, op_.value_features, spare_);
    write_rows(op_.dtype, spare_, op_.output, queries, op_.value_features);
  }

  const Attention& op_;
  int64_t width_ = panel_width();
  int64_t key_block_;
  float *query_panels_, *output_panels_, *largest_, *sums_;
  Floats keys_, values_, scores_, factors_, spare_;
};

}  // namespace
}  // namespace attention

void Attention::cpu() const {
  using namespace attention;
  if (count_rows() == 0) return;
  const int64_t all_heads = batch * heads;
  const int64_t head_cost = queries * keys * (features + value_features) / kMostLanes;
  const int shares = share_count(all_heads * queries, head_cost / queries);
  // With few heads, smaller blocks give each thread several.
  const int64_t even_share =
      shares == 1 ? queries : ceil_div(queries, ceil_div(int64_t{4} * shares, all_heads));
  const int64_t block =
      even_block(queries, std::min(kForwardQueries, round_up(even_share, kMostPanelWidth)), panel_width());
  const int64_t blocks = ceil_div(queries, block);

  Scratch counted;
  ForwardPass(*this, block, counted);
  const ShareArrays memory(shares, counted.used());
  // No result depends on the thread that computes it, so each takes the next block when it is free. A head's
  // last queries go first, since under a causal mask they have the most to do.
  std::atomic<int64_t> next = 0;
  for_each_share(shares, shares, [&](Share share) {
    Scratch scratch(memory[share.index]);
    const ForwardPass pass(*this, block, scratch);
    for (int64_t task = next++; task < all_heads * blocks; task = next++) {
      const Rows head{task / blocks / heads, task / blocks % heads, 0, queries};
      pass.attend(head.part((blocks - 1 - task % blocks) * block, block));
    }
  });
}

}  // namespace wick::kernels
