// Each tile's weights are computed again from the statistics, and add to the gradients of its queries, keys
// and values.
//
// A thread takes a whole head of keys, with the queries that share it, where there are enough heads.
// Otherwise the blocks of queries and of keys are each dealt into N parts, and there are N rounds. In round
// r, the queries of part p meet the keys of part p + r. So no two threads ever add to the same gradient, and
// every sum has a fixed order.

#include <wick/kernels/attention/cpu_tiles.h>
#include <wick/kernels/loops/share_arrays.h>
#include <wick/kernels/matmul/gemm.h>
#include <wick/kernels/runtime/math.h>

namespace wick::kernels {
namespace attention {
namespace {

// Longer blocks make the products more efficient, but leave L2.
constexpr int64_t kGradientQueries = 192;
constexpr int64_t kGradientKeys = 120;

/// How the work is cut.
struct GradientPlan {
  explicit GradientPlan(const Attention& op)
      : group(op.heads / op.key_heads),
        units(op.batch * op.key_heads),
        query_block(even_block(std::max<int64_t>(op.queries, 1), kGradientQueries, panel_width())),
        key_block(even_block(std::max<int64_t>(op.keys, 1), kGradientKeys, kTileRows)) {
    const int64_t most_parts =
        std::max<int64_t>(1, std::min(ceil_div(op.queries, query_block), ceil_div(op.keys, key_block)));
    const int64_t unit_cost = group * op.queries * op.keys * (op.features + op.value_features) / kMostLanes;
    const int threads = share_count(units * most_parts, 2 * unit_cost / most_parts);
    const auto leaves_threads_idle = [&] { return 8 * units * parts < 7 * round_up(units * parts, threads); };
    while (parts < most_parts && leaves_threads_idle()) ++parts;
    shares = static_cast<int>(std::min<int64_t>(threads, units * parts));
  }

  int64_t group;  ///< The heads of queries for each head of keys.
  int64_t units;  ///< The heads of keys in the whole batch.
  int64_t query_block, key_block;
  int64_t parts = 1;
  int shares;
};

/// Where the gradients of one head of keys, and of its queries, are summed: in place if they are float32.
class GradientSums {
 public:
  static int64_t floats_needed(const Attention& op, const GradientPlan& plan) {
    const int64_t queries =
        plan.parts == 1 ? 0 : plan.group * op.queries;  // One round finishes a block at once.
    const int64_t all = (queries + op.keys) * op.features + op.keys * op.value_features;
    return op.dtype == DType::float32 ? 0 : all;
  }

  GradientSums(const AttentionGradient& op, int64_t group, float* memory)
      : group_(group), query_(op.query_gradient), key_(op.key_gradient), value_(op.value_gradient) {
    const Attention& f = op.forward;
    if (f.dtype == DType::float32) return;
    is_in_place_ = false;
    key_ = {memory, 0, 0, f.features};
    value_ = {memory + f.keys * f.features, 0, 0, f.value_features};
    query_ = {memory + f.keys * (f.features + f.value_features), 0, f.queries * f.features, f.features};
  }

  bool is_in_place() const { return is_in_place_; }
  Floats of_keys(const Rows& keys) const { return at(key_, keys); }
  Floats of_values(const Rows& keys) const { return at(value_, keys); }
  Floats of_queries(Rows queries) const {
    if (!is_in_place_) queries.head %= group_;
    return at(query_, queries);
  }

 private:
  static Floats at(const Heads& heads, const Rows& rows) {
    return {static_cast<float*>(heads.data) + heads.offset(rows.sample, rows.head, rows.first),
            heads.row_stride};
  }

  int64_t group_;
  bool is_in_place_ = true;
  Heads query_, key_, value_;
};

/// One thread's part of the pass.
class GradientPass {
 public:
  GradientPass(const AttentionGradient& op, const GradientPlan& plan, float* mask_sums, Scratch& scratch)
      : op_(op),
        f_(op.forward),
        plan_(plan),
        mask_sums_(mask_sums),
        query_panels_(scratch.take_panels(plan.query_block, f_.features)),
        given_panels_(scratch.take_panels(plan.query_block, f_.value_features)),
        result_panels_(scratch.take_panels(plan.query_block, f_.features)),
        shifts_(scratch.take_panels(plan.query_block, 1)),
        weight_factors_(scratch.take_panels(plan.query_block, 1)),
        means_(scratch.take_panels(plan.query_block, 1)),
        queries_(scratch.take(plan.query_block, f_.features)),
        given_(scratch.take(plan.query_block, f_.value_features)),
        keys_(scratch.take(plan.key_block, f_.features)),
        values_(scratch.take(plan.key_block, f_.value_features)),
        weights_(scratch.take(plan.key_block, plan.query_block)),
        slopes_(scratch.take(plan.key_block, plan.query_block)),
        factors_{scratch.take_panels(1, plan.key_block), width_},
        spare_(scratch.take(width_, std::max({plan.key_block, f_.features, f_.value_features}))) {}

  /// One round of one part of a head of keys.
  void run(int64_t unit, int64_t part, int64_t round, const GradientSums& sums) const {
    const Rows keys{unit / f_.key_heads, unit % f_.key_heads, 0, f_.keys};
    const auto each_block = [&](const Rows& rows, int64_t block, int64_t own_part, const auto& body) {
      for (int64_t row = own_part * block; row < rows.count; row += plan_.parts * block)
        body(rows.part(row, block));
    };
    const auto each_key_block = [&](const auto& body) {
      each_block(keys, plan_.key_block, (part + round) % plan_.parts, body);
    };

    if (round == 0) {
      each_key_block([&](const Rows& block) {
        clear(sums.of_keys(block), block.count, f_.features);
        clear(sums.of_values(block), block.count, f_.value_features);
      });
    }
    for (int64_t head = keys.head * plan_.group; head < (keys.head + 1) * plan_.group; ++head) {
      each_block({keys.sample, head, 0, f_.queries}, plan_.query_block, part, [&](const Rows& queries) {
        start(queries);
        each_key_block([&](const Rows& block) { add_blocks(Tile::seen(f_, queries, block), sums); });
        finish(queries, round, sums);
      });
    }
    if (round == plan_.parts - 1 && !sums.is_in_place()) {
      each_key_block([&](const Rows& block) {
        write_rows(f_.dtype, sums.of_keys(block), op_.key_gradient, block, f_.features);
        write_rows(f_.dtype, sums.of_values(block), op_.value_gradient, block, f_.value_features);
      });
    }
  }

 private:
  static void clear(Floats rows, int64_t count, int64_t length) {
    for (int64_t row = 0; row < count; ++row) std::fill_n(rows[row], length, 0.0F);
  }

  /// Reads a block of queries, their outputs' gradients and their statistics.
  void start(const Rows& queries) const {
    read_rows(f_.dtype, f_.query, queries, f_.features, queries_);
    scale_rows(queries_, queries.count, f_.features, f_.scale);
    rows_to_panels(queries_, queries.count, f_.features, query_panels_);
    read_rows(f_.dtype, op_.output_gradient, queries, f_.value_features, given_);
    rows_to_panels(given_, queries.count, f_.value_features, given_panels_);

    const int64_t padded = round_up(queries.count, width_);
    std::fill_n(result_panels_, padded * f_.features, 0.0F);
    for (float* each : {shifts_, weight_factors_, means_}) std::fill_n(each, padded, 0.0F);
    const float* shifts =
        f_.statistics + (queries.sample * f_.heads + queries.head) * f_.queries + queries.first;
    std::copy_n(shifts, queries.count, shifts_);
    std::copy_n(shifts + f_.count_rows(), queries.count, weight_factors_);
    // The weighted mean of a query's weights' gradients is its output times that one's gradient.
    for (int64_t row = 0; row < queries.count; row += width_) {
      const Rows panel = queries.part(row, width_);
      read_rows(f_.dtype, f_.output, panel, f_.value_features, spare_);
      with_vectors([outputs = spare_, given = given_.from(row, 0), means = means_ + row, count = panel.count,
                    features = f_.value_features]<class V>() WICK_INLINE {
        for (int64_t query = 0; query < count; ++query) {
          V sums{};
          for (int64_t i = 0; i < features; i += kLanes<V>)
            sums += load_vector<V>(outputs[query] + i) * load_vector<V>(given[query] + i);
          WICK_UNROLL for (int lane = 0; lane < kLanes<V>; ++lane) means[query] += sums[lane];
        }
      });
    }
  }

  /// Adds what the block of queries and a block of keys give to the gradients of both.
  void add_blocks(const Tile& blocks, const GradientSums& sums) const {
    const auto& [queries, keys] = blocks;
    if (keys.count == 0) return;
    read_rows(f_.dtype, f_.key, keys, f_.features, keys_);
    read_rows(f_.dtype, f_.value, keys, f_.value_features, values_);
    for (int64_t row = 0; row < queries.count; row += width_) {
      const Tile tile = Tile::seen(f_, queries.part(row, width_), keys);
      if (tile.keys.count > 0) add_tile(tile, row);
    }
    // Under a causal mask, the keys that a panel is the first to see sum only over the queries from it on.
    for (int64_t row = 0, done = 0; done < keys.count; row += width_) {
      const int64_t seen = Tile::seen(f_, queries.part(row, width_), keys).keys.count;
      if (seen == done) continue;
      const Rows part = keys.part(done, seen - done);
      multiply_by_panels(part.count, f_.value_features, queries.count - row,
                         weights_.from(done, row).matrix(), given_.from(row, 0), sums.of_values(part), true);
      multiply_by_panels(part.count, f_.features, queries.count - row, slopes_.from(done, row).matrix(),
                         queries_.from(row, 0), sums.of_keys(part), true);
      done = seen;
    }
  }

  /// Leaves the weights of the panel that starts at a row of the block, and its scores' gradients, in their
  /// columns. Adds to the queries' gradients.
  void add_tile(const Tile& tile, int64_t row) const {
    const Floats weights = weights_.from(0, row);
    const Floats slopes = slopes_.from(0, row);
    const int64_t columns = columns_of(tile.queries);
    tile.compute_scores(f_, keys_, query_panels_ + row * f_.features, weights, spare_);
    multiply_by_panels(tile.keys.count, columns, f_.value_features, values_.matrix(),
                       {given_panels_ + row * f_.value_features, width_}, slopes, false);
    if (f_.dropout.on()) tile.draw_factors(f_, factors_, spare_);
    with_vectors([=, shifts = shifts_ + row, weight_factors = weight_factors_ + row, means = means_ + row,
                  factors = factors_, drops = f_.dropout.on(),
                  keys = tile.keys.count]<class V>() WICK_INLINE {
      for (int64_t column = 0; column < columns; column += kLanes<V>) {
        const V shift = load_vector<V>(shifts + column);
        const V weight_factor = load_vector<V>(weight_factors + column);
        const V mean = load_vector<V>(means + column);
        for (int64_t key = 0; key < keys; ++key) {
          const V weight = map_lanes(load_vector<V>(weights[key] + column) - shift, Decay()) * weight_factor;
          V kept = weight;
          V slope = load_vector<V>(slopes[key] + column);
          if (drops) {
            kept *= load_vector<V>(factors[key] + column);
            slope *= load_vector<V>(factors[key] + column);
          }
          store_vector(weights[key] + column, kept);
          store_vector(slopes[key] + column, weight * (slope - mean));
        }
      }
    });
    if (mask_sums_ != nullptr) add_to_mask(tile, slopes);
    multiply_by_panels(f_.features, columns, tile.keys.count, keys_.matrix().transposed(), slopes,
                       {result_panels_ + row * f_.features, width_}, true);
  }

  void add_to_mask(const Tile& tile, Floats slopes) const {
    const Rows& queries = tile.queries;
    copy_matrix(queries.count, tile.keys.count, slopes.matrix().transposed(), spare_.data, spare_.stride);
    float* first =
        mask_sums_ + f_.mask.dense_offset(queries.sample, queries.head, queries.first, tile.keys.first);
    add_rows(spare_, queries.count, tile.keys.count, {first, f_.mask.sizes[2] > 1 ? f_.keys : 0});
  }

  /// Adds the earlier rounds' sums to the queries' gradients, and stores those for the next round or for
  /// good.
  void finish(const Rows& queries, int64_t round, const GradientSums& sums) const {
    const Floats results = queries_;
    panels_to_rows(result_panels_, queries.count, f_.features, results);
    scale_rows(results, queries.count, f_.features, f_.scale);
    if (round > 0) add_rows(sums.of_queries(queries), queries.count, f_.features, results);
    if (round == plan_.parts - 1)
      return write_rows(f_.dtype, results, op_.query_gradient, queries, f_.features);
    const Floats kept = sums.of_queries(queries);
    copy_matrix(queries.count, f_.features, results.matrix(), kept.data, kept.stride);
  }

  static void add_rows(Floats terms, int64_t count, int64_t length, Floats sums) {
    vectorized([=] {
      for (int64_t row = 0; row < count; ++row) {
        for (int64_t i = 0; i < length; ++i) sums[row][i] += terms[row][i];
      }
    });
  }

  const AttentionGradient& op_;
  const Attention& f_;
  const GradientPlan& plan_;
  float* mask_sums_;
  int64_t width_ = panel_width();
  // "Given" are the outputs' gradients, "results" those of the queries, and "slopes" those of the scores.
  float *query_panels_, *given_panels_, *result_panels_, *shifts_, *weight_factors_, *means_;
  Floats queries_, given_, keys_, values_, weights_, slopes_, factors_, spare_;
};

}  // namespace
}  // namespace attention

void AttentionGradient::cpu() const {
  using namespace attention;
  const AttentionMask& mask = forward.mask;
  if (mask_gradient != nullptr) std::fill_n(mask_gradient, mask.count(), 0.0F);
  if (forward.batch * forward.key_heads == 0) return;
  const GradientPlan plan(forward);

  // Where heads share a mask, each thread sums its gradient apart.
  const bool is_shared = mask.sizes[0] * mask.sizes[1] < forward.batch * forward.heads;
  const bool has_partials = sums_mask_gradient() && is_shared && plan.shares > 1;
  const ShareSums partials(plan.shares, has_partials ? mask.count() : 0);
  const bool has_rounds = plan.parts > 1;
  const ShareArrays sums(has_rounds ? static_cast<int>(plan.units) : plan.shares,
                         GradientSums::floats_needed(forward, plan));
  Scratch counted;
  GradientPass(*this, plan, nullptr, counted);
  const ShareArrays memory(plan.shares, counted.used());

  for (int64_t round = 0; round < plan.parts; ++round) {
    for_each_share(plan.units * plan.parts, plan.shares, [&](Share share) {
      Scratch scratch(memory[share.index]);
      float* mask_sums = has_partials           ? partials[share.index]
                         : sums_mask_gradient() ? mask_gradient
                                                : nullptr;
      const GradientPass pass(*this, plan, mask_sums, scratch);
      for (int64_t task = share.begin; task < share.end; ++task) {
        const int64_t unit = task / plan.parts;
        pass.run(unit, task % plan.parts, round,
                 {*this, plan.group, sums[has_rounds ? static_cast<int>(unit) : share.index]});
      }
    });
  }
  if (has_partials) partials.sum_into(mask_gradient, false);
}

}  // namespace wick::kernels
