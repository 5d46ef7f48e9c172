#include <wick/kernels/reduce/formulas.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/kernels/runtime/parallel.h>

namespace wick::kernels {
namespace {

constexpr int kStates = 32;  // Independent states, which vector instructions update together.
constexpr int kTile = 256;   // The most outputs that are reduced side by side.

/// Reduces steps [begin, end) of up to kTile neighbouring outputs into `states`. A lone output, whose
/// elements are neighbours instead, spreads them over the lanes.
template <class Reducer>
void reduce_tile(const typename Reducer::Input* input, int64_t inner, int outputs, int64_t begin, int64_t end,
                 bool smallest, typename Reducer::State* states) {
  using Number = Wide<typename Reducer::Input>;
  const Reducer join;
  typename Reducer::State lanes[kTile];
  const bool spread = inner == 1;
  std::fill_n(lanes, spread ? kStates : outputs, Reducer::none());
  const auto add = [&](int64_t step, auto used) {
    for (int lane = 0; lane < used; ++lane) {
      const auto value = convert<Number>(input[step * inner + lane]);
      lanes[lane] = join(lanes[lane], Reducer::of(value, spread ? step + lane : step, smallest));
    }
  };
  int64_t step = begin;
  // With a constant count, the lanes stay in registers.
  for (; spread && step + kStates <= end; step += kStates) add(step, std::integral_constant<int, kStates>());
  // Side by side the lanes are in memory, so each takes several steps at a visit.
  constexpr int steps = 4;
  for (; std::is_same_v<Number, typename Reducer::Input> && !spread && step + steps <= end; step += steps) {
    for (int lane = 0; lane < outputs; ++lane) {
      auto state = lanes[lane];
      WICK_UNROLL for (int i = 0; i < steps; ++i) state =
          join(state, Reducer::of(convert<Number>(input[(step + i) * inner + lane]), step + i, smallest));
      lanes[lane] = state;
    }
  }
  for (; step < end; step += spread ? kStates : 1) add(step, spread ? static_cast<int>(end - step) : outputs);
  WICK_UNROLL for (int half = kStates / 2; half > 0; half /= 2) {
    if (!spread) break;
    for (int lane = 0; lane < half; ++lane) lanes[lane] = join(lanes[lane], lanes[lane + half]);
  }
  std::copy_n(lanes, outputs, states);
}

/// Pairs of a value and an index don't vectorize. So this finds the maxima first, and then where they are.
template <class T>
void find_in_tile(const T* input, int64_t inner, int outputs, int64_t begin, int64_t end, bool smallest,
                  typename FindingMaximum<T>::State* states) {
  Wide<T> best[kTile];
  reduce_tile<KeepingMaximum<T>>(input, inner, outputs, begin, end, smallest, best);
  const auto is_best = [&](int64_t at, int lane) {
    const Wide<T> value = reversed_if(smallest, convert<Wide<T>>(input[at]));
    return (value == best[lane]) |
           (value != value);  // NOLINT(misc-redundant-expression): only a NaN differs from itself.
  };
  int64_t found[kTile];
  std::fill_n(found, outputs, -1);
  if (inner == 1 && begin < end) {
    for (int hits = 0; hits == 0 && begin + kStates <= end; begin += hits == 0 ? kStates : 0) {
      for (int i = 0; i < kStates; ++i) hits += is_best(begin + i, 0) ? 1 : 0;
    }
    for (found[0] = begin; !is_best(found[0], 0);) ++found[0];
  }
  for (int64_t step = end - 1; inner > 1 && step >= begin; --step) {
    for (int lane = 0; lane < outputs; ++lane)
      found[lane] = is_best(step * inner + lane, lane) ? step : found[lane];
  }
  for (int lane = 0; lane < outputs; ++lane) states[lane] = {best[lane], found[lane]};
}

}  // namespace

void Reduce::cpu() const {
  with_reducer(*this, [&]<class Reducer>() {
    using State = typename Reducer::State;
    const int64_t outputs = outer * inner;
    const int64_t tiles = ceil_div(inner, kTile);
    // With too few outputs to go round, the threads share each one's elements.
    const int64_t parts = outer * tiles < num_threads() ? share_count(size, outputs) : 1;
    const Buffer scratch(parts > 1 ? parts * outputs * sizeof(State) : 0, Device::cpu);
    auto* results = static_cast<typename Reducer::Output*>(output);
    auto* partial = scratch.data<State>();

    parallel_for(
        parts * outer * tiles, size / parts * std::min<int64_t>(inner, kTile), [=, op = *this](Share share) {
          for (int64_t item = share.begin; item < share.end; ++item) {
            const int64_t line = tiles == 1 ? item : item / tiles;
            const int64_t column = (item - line * tiles) * kTile;
            const int64_t part = parts == 1 ? 0 : line / op.outer;
            const int64_t row = line - part * op.outer;
            const auto edge = [&](int64_t which) {
              return parts == 1 ? op.size * which : op.size * which / parts;
            };
            constexpr auto reduce = [] {
              using Input = typename Reducer::Input;
              if constexpr (std::is_same_v<Reducer, FindingMaximum<Input>>) {
                return find_in_tile<Input>;
              } else {
                return reduce_tile<Reducer>;
              }
            }();
            const auto width = static_cast<int>(std::min<int64_t>(kTile, op.inner - column));
            const int64_t first = row * op.inner + column;
            State whole[kTile];
            reduce(static_cast<const typename Reducer::Input*>(op.input) + row * op.size * op.inner + column,
                   op.inner, width, edge(part), edge(part + 1), op.smallest,
                   parts > 1 ? partial + part * outputs + first : whole);
            for (int i = 0; i < (parts > 1 ? 0 : width); ++i)
              results[first + i] = Reducer::result(whole[i], op);
          }
        });
    for (int64_t index = 0; parts > 1 && index < outputs; ++index) {
      State state = partial[index];
      for (int64_t part = 1; part < parts; ++part) state = Reducer{}(state, partial[part * outputs + index]);
      results[index] = Reducer::result(state, *this);
    }
  });
}

}  // namespace wick::kernels
