#pragma once

// What both of the CPU's passes do to a tile of scores. A tile is transposed: it has a row for each key, and
// a column for each query of one of the product's panels. So a vector's lanes are different queries, and the
// softmax never sums across a vector.
//
// A query's statistics are its score_shift() and, after those of all queries, its weight_factor().

#include <algorithm>
#include <cstdint>

#include <wick/kernels/attention/attention.h>
#include <wick/kernels/matmul/matrix.h>
#include <wick/kernels/matmul/multiply.h>
#include <wick/kernels/runtime/simd.h>

namespace wick::kernels::attention {

/// Neighbouring queries, or keys, of one head.
struct Rows {
  int64_t sample, head, first, count;

  int64_t end() const { return first + count; }
  /// At most `most` of them, after the first `skipped`.
  Rows part(int64_t skipped, int64_t most) const {
    return {sample, head, first + skipped, std::min(most, count - skipped)};
  }
};

/// Floats in rows.
struct Floats {
  float* data;
  int64_t stride;

  float* operator[](int64_t row) const { return data + row * stride; }
  Floats from(int64_t row, int64_t column) const { return {data + row * stride + column, stride}; }
  Matrix matrix() const { return {data, stride}; }
};

/// Hands out parts of a thread's scratch space. Without any memory, it only counts.
class Scratch {
 public:
  explicit Scratch(float* memory = nullptr) : memory_(memory) {}

  /// Rows that start on cache lines, and spread over all the sets of a cache.
  Floats take(int64_t rows, int64_t columns);
  /// For transposed queries: each panel_width() of them have `depth` dense rows.
  float* take_panels(int64_t queries, int64_t depth);
  int64_t used() const { return used_; }

 private:
  float* take(int64_t count);

  float* memory_;
  int64_t used_ = 0;
};

/// The columns of a tile that these queries take: whole vectors.
inline int64_t columns_of(const Rows& queries) { return round_up(queries.count, vector_lanes()); }

/// Applies a formula to each lane.
template <class V, class Formula>
WICK_INLINE inline V map_lanes(const V& vector, Formula formula) {
  float lanes[kLanes<V>];
  store_vector(lanes, vector);
#pragma omp simd
  for (int lane = 0; lane < kLanes<V>; ++lane) lanes[lane] = formula(lanes[lane]);
  return load_vector<V>(lanes);
}

/// Reads rows as floats, and fills them with zeros up to a whole vector.
void read_rows(DType dtype, const Heads& heads, const Rows& rows, int64_t features, Floats to);
void write_rows(DType dtype, Floats from, const Heads& heads, const Rows& rows, int64_t features);
void scale_rows(Floats rows, int64_t count, int64_t features, float factor);

/// Transposes rows into panels, whose spare lanes get zeros, and back.
void rows_to_panels(Floats rows, int64_t count, int64_t features, float* panels);
void panels_to_rows(const float* panels, int64_t count, int64_t features, Floats rows);

/// result[rows, columns] = left[rows, depth] × right[depth, columns]. It takes one panel of the right factor
/// at a time, which stays in L1.
void multiply_by_panels(int64_t rows, int64_t columns, int64_t depth, Matrix left, Floats right,
                        Floats result, bool accumulate);

/// A panel of queries, and the keys that it meets.
struct Tile {
  Rows queries, keys;

  /// Leaves out the keys that a causal mask hides from all these queries. There may be none left.
  static Tile seen(const Attention& op, const Rows& queries, Rows keys) {
    keys.count = std::clamp<int64_t>(op.keys_seen(queries.end()) - keys.first, 0, keys.count);
    return {queries, keys};
  }

  /// The masked scores, given the keys' rows and a panel of scaled queries. `spare` has a row for each query.
  void compute_scores(const Attention& op, Floats key_rows, float* query_panel, Floats scores,
                      Floats spare) const;
  /// Dropout's factors, laid out like the scores.
  void draw_factors(const Attention& op, Floats factors, Floats spare) const;
};

}  // namespace wick::kernels::attention
