#include <wick/kernels/blend/blend.h>
#include <wick/kernels/runtime/simd.h>

namespace wick::kernels {
namespace {

/// The taps of one output that aren't left out.
struct LiveTaps {
  WICK_INLINE LiveTaps(const Blend& op, int64_t item, int64_t point) {
    const int64_t first = op.first_tap(item) + point;
    for (int tap = 0; tap < op.taps; ++tap) {
      const int64_t place = op.places[first + tap * op.outputs];
      rows[count] = op.source + (item * op.sources + std::max<int64_t>(place, 0)) * op.inner;
      weights[count] = op.weights[first + tap * op.outputs];
      count += place >= 0 ? 1 : 0;
    }
  }

  float* rows[Blend::kMostTaps];
  float weights[Blend::kMostTaps];
  int count = 0;
};

/// Calls `body.template operator()<V>(item, point)` for each output.
template <class Body>
void for_each_blended(const Blend& op, const Body& body) {
  const int64_t count = op.outer * op.outputs;
  for_each_share(count, share_count(count, op.taps * (op.inner + 4)), [&](Share share) {
    with_vectors([=, outputs = op.outputs]<class V>() WICK_INLINE {
      int64_t item = share.begin / outputs;
      for (int64_t index = share.begin; index < share.end; ++index) {
        if (index == (item + 1) * outputs) ++item;
        body.template operator()<V>(item, index - item * outputs);
      }
    });
  });
}

void blend_rows(const Blend& given) {
  for_each_blended(given, [op = given]<class V>(int64_t item, int64_t point) WICK_INLINE {
    const LiveTaps live(op, item, point);
    float* output = op.output + (item * op.outputs + point) * op.inner;
    for_each_vector<V>(op.inner, [&]<class U>(int64_t at) WICK_INLINE {
      U sum{};
      for (int tap = 0; tap < live.count; ++tap)
        sum += live.weights[tap] * load_vector<U>(live.rows[tap] + at);
      store_vector(output + at, sum);
    });
  });
}

void find_weight_gradients(const Blend& given) {
  for_each_blended(given, [op = given]<class V>(int64_t item, int64_t point) WICK_INLINE {
    const float* gradient = op.output + (item * op.outputs + point) * op.inner;
    for (int tap = 0; tap < op.taps; ++tap) {
      const int64_t place = op.places[op.first_tap(item) + tap * op.outputs + point];
      const int64_t length = place < 0 ? 0 : op.inner;
      const float* row = op.source + (item * op.sources + std::max<int64_t>(place, 0)) * op.inner;
      V sums{};
      int64_t at = 0;
      for (; at + kLanes<V> <= length; at += kLanes<V>)
        sums += load_vector<V>(row + at) * load_vector<V>(gradient + at);
      float sum = 0;
      for (; at < length; ++at) sum += row[at] * gradient[at];
      for (int lane = 0; lane < kLanes<V> / 2; ++lane) sum += sums[lane] + sums[lane + kLanes<V> / 2];
      op.weights[(item * op.taps + tap) * op.outputs + point] = sum;
    }
  });
}

/// A thread owns some columns of one of `outer`, so it adds to them in order and meets no other.
void spread_rows(const Blend& op) {
  constexpr int64_t width = 1024;
  const int64_t strips = ceil_div(op.inner, width);
  const int64_t count = op.outer * strips;
  for_each_share(
      count, share_count(count, op.taps * op.outputs * std::min(op.inner + 4, width)), [&](Share share) {
        with_vectors([=]<class V>() WICK_INLINE {
          for (int64_t index = share.begin; index < share.end; ++index) {
            const int64_t item = index / strips;
            const int64_t begin = index % strips * width;
            const int64_t length = std::min(width, op.inner - begin);
            float* first = op.source + item * op.sources * op.inner + begin;
            for (int64_t row = 0; row < (strips == 1 ? 1 : op.sources); ++row)
              std::fill_n(first + row * op.inner, strips == 1 ? op.sources * length : length, 0.0F);
            for (int64_t point = 0; point < op.outputs; ++point) {
              const LiveTaps live(op, item, point);
              const float* gradient = op.output + (item * op.outputs + point) * op.inner + begin;
              for (int tap = 0; tap < live.count; ++tap) {
                for_each_vector<V>(length, [&, row = live.rows[tap] + begin,
                                            weight = live.weights[tap]]<class U>(int64_t at) WICK_INLINE {
                  store_vector(row + at, load_vector<U>(row + at) + weight * load_vector<U>(gradient + at));
                });
              }
            }
          }
        });
      });
}

}  // namespace

void Blend::cpu() const {
  if (written == Part::source) return spread_rows(*this);
  if (outer * outputs == 0) return;
  written == Part::output ? blend_rows(*this) : find_weight_gradients(*this);
}

}  // namespace wick::kernels
