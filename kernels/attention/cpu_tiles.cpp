#include <cmath>

#include <wick/kernels/attention/cpu_tiles.h>
#include <wick/kernels/attention/formulas.h>
#include <wick/kernels/channels/pixels.h>
#include <wick/kernels/dropout/cpu.h>

namespace wick::kernels::attention {
namespace {

char* address_of(DType dtype, const Heads& heads, const Rows& rows) {
  return static_cast<char*>(heads.data) + heads.offset(rows.sample, rows.head, rows.first) * size_of(dtype);
}

/// Transposes a row for each query into a tile, whose spare lanes get zeros.
void transpose_into(Floats rows, int64_t queries, int64_t length, Floats tile) {
  const int64_t columns = round_up(queries, vector_lanes());
  for (int64_t row = 0; row < length && queries < columns; ++row) std::fill_n(tile[row], columns, 0.0F);
  copy_matrix(length, queries, rows.matrix().transposed(), tile.data, tile.stride);
}

/// Fills a tile with what the mask adds to its scores.
template <class T>
void read_mask(const AttentionMask& mask, const Tile& tile, Floats terms, Floats spare) {
  const Rows& queries = tile.queries;
  const int64_t keys = tile.keys.count;
  const T* first = static_cast<const T*>(mask.data) +
                   mask.offset(queries.sample, queries.head, queries.first, tile.keys.first);
  const int64_t down = mask.strides[2];
  const int64_t across = mask.strides[3];
  if (down == 0) {
    return with_vectors([=, columns = columns_of(queries)]<class V>() WICK_INLINE {
      for (int64_t column = 0; column < columns; column += kLanes<V>) {
        for (int64_t key = 0; key < keys; ++key)
          store_vector(terms[key] + column, V{} + mask_term(first[key * across]));
      }
    });
  }
  vectorized([=, count = queries.count] {
    for (int64_t query = 0; query < count; ++query) {
      const T* from = first + query * down;
      float* to = spare[query];
      for (int64_t key = 0; key < keys && across == 1; ++key) to[key] = mask_term(from[key]);
      for (int64_t key = 0; key < keys && across != 1; ++key) to[key] = mask_term(from[key * across]);
    }
  });
  transpose_into(spare, queries.count, keys, terms);
}

void hide_later_keys(const Tile& tile, Floats scores) {
  const auto lead = static_cast<int>(tile.keys.first - tile.queries.first);
  with_vectors([=, keys = tile.keys.count, columns = columns_of(tile.queries)]<class V>() WICK_INLINE {
    V lanes{};
    WICK_UNROLL for (int lane = 0; lane < kLanes<V>; ++lane) lanes[lane] = static_cast<float>(lane);
    for (int64_t key = std::max(0, 1 - lead); key < keys; ++key) {
      for (int64_t column = 0; column < columns; column += kLanes<V>) {
        float* at = scores[key] + column;
        const auto first_seeing = static_cast<float>(lead + key - column);
        store_vector(at, lanes < first_seeing ? V{} - INFINITY : load_vector<V>(at));
      }
    }
  });
}

}  // namespace

float* Scratch::take(int64_t count) {
  float* taken = memory_ == nullptr ? nullptr : memory_ + used_;
  used_ += round_up(count, kLineFloats);
  return taken;
}

Floats Scratch::take(int64_t rows, int64_t columns) {
  return {take(rows * odd_lines(columns)), odd_lines(columns)};
}

float* Scratch::take_panels(int64_t queries, int64_t depth) {
  return take(round_up(queries, panel_width()) * depth);
}

void read_rows(DType dtype, const Heads& heads, const Rows& rows, int64_t features, Floats to) {
  const Matrix from{address_of(dtype, heads, rows), heads.row_stride, 1, dtype};
  if (dtype == DType::float32) copy_matrix(rows.count, features, from, to.data, to.stride);
  for (int64_t row = 0; row < rows.count && dtype != DType::float32; ++row) {
    prefetch(from.from(row, 0).data, kRowsAhead * heads.row_stride * size_of(dtype));
    to_floats(dtype, from.from(row, 0).data, to[row], features);
  }
  const int64_t padding = round_up(features, vector_lanes()) - features;
  for (int64_t row = 0; row < rows.count && padding > 0; ++row)
    std::fill_n(to[row] + features, padding, 0.0F);
}

void write_rows(DType dtype, Floats from, const Heads& heads, const Rows& rows, int64_t features) {
  char* to = address_of(dtype, heads, rows);
  if (dtype == DType::float32)
    return copy_matrix(rows.count, features, from.matrix(), reinterpret_cast<float*>(to), heads.row_stride);
  for (int64_t row = 0; row < rows.count; ++row)
    from_floats(dtype, from[row], to + row * heads.row_stride * size_of(dtype), features);
}

void scale_rows(Floats rows, int64_t count, int64_t features, float factor) {
  with_vectors([=]<class V>() WICK_INLINE {
    for (int64_t row = 0; row < count; ++row) {
      for (int64_t i = 0; i < features; i += kLanes<V>)
        store_vector(rows[row] + i, load_vector<V>(rows[row] + i) * factor);
    }
  });
}

void rows_to_panels(Floats rows, int64_t count, int64_t features, float* panels) {
  const int64_t width = panel_width();
  for (int64_t row = 0; row < count; row += width)
    transpose_into(rows.from(row, 0), std::min(width, count - row), features,
                   {panels + row * features, width});
}

void panels_to_rows(const float* panels, int64_t count, int64_t features, Floats rows) {
  const int64_t width = panel_width();
  for (int64_t row = 0; row < count; row += width)
    copy_matrix(std::min(width, count - row), features, {panels + row * features, 1, width}, rows[row],
                rows.stride);
}

void multiply_by_panels(int64_t rows, int64_t columns, int64_t depth, Matrix left, Floats right,
                        Floats result, bool accumulate) {
  for (int64_t row = 0; row < rows && depth == 0 && !accumulate; ++row)
    std::fill_n(result[row], columns, 0.0F);
  Prefetcher idle;
  const int64_t width = panel_width();
  for (int64_t column = 0; column < columns && depth > 0; column += width) {
    multiply(
        {rows, std::min(width, columns - column), depth, left,
         Panels::of_rows(right.data + column, right.stride), result.data + column, result.stride, accumulate},
        idle);
  }
}

void Tile::compute_scores(const Attention& op, Floats key_rows, float* query_panel, Floats scores,
                          Floats spare) const {
  const bool is_masked = op.mask.data != nullptr;
  if (is_masked) with_type(op.mask.dtype, [&]<class T>() { read_mask<T>(op.mask, *this, scores, spare); });
  multiply_by_panels(keys.count, columns_of(queries), op.features, key_rows.matrix(),
                     {query_panel, panel_width()}, scores, is_masked);
  if (op.is_causal && keys.end() - 1 > queries.first) hide_later_keys(*this, scores);
}

void Tile::draw_factors(const Attention& op, Floats factors, Floats spare) const {
  DropoutFactors drawn(op.dropout);
  const int64_t first_row = (queries.sample * op.heads + queries.head) * op.queries + queries.first;
  for (int64_t query = 0; query < queries.count; ++query) {
    for (int64_t key = 0; key < keys.count; key += kRun) {
      const Run run{.index = (first_row + query) * op.padded_keys() + keys.first + key,
                    .length = static_cast<int>(std::min<int64_t>(kRun, keys.count - key))};
      std::copy_n(drawn.of(run), run.length, spare[query] + key);
    }
  }
  transpose_into(spare, queries.count, keys.count, factors);
}

}  // namespace wick::kernels::attention
