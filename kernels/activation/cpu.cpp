#include <utility>

#include <wick/kernels/activation/cpu.h>

namespace wick::kernels {
namespace {

template <Activation Kind, Needs Wanted>
void evaluate_run(const float* x, const float* shifts, float* values, float* slopes, int length,
                  float negative_slope) {
  vectorized([=] {
    // A whole formula is so long a chain that a core could overlap few elements. So a first loop keeps only
    // its exponential, and the compiler drops the rest there.
    WICK_INDEPENDENT
    for (int i = 0; i < length; ++i)
      curve_at(Kind, negative_slope, x[i] + shifts[i],
               [&](float power) { return slopes[i] = Decay()(power); });
    WICK_INDEPENDENT
    for (int i = 0; i < length; ++i) {
      const float input = x[i] + shifts[i];
      const CurvePoint point =
          is_clamp(Kind) ? Clamp(Kind).at(input)
                         : curve_at(Kind, negative_slope, input, [&](float /*power*/) { return slopes[i]; });
      if (Wanted != Needs::slopes) values[i] = point.value;
      if (Wanted != Needs::values) slopes[i] = point.slope;
    }
  });
}

template <int... Number>
auto loop_for(Activation activation, Needs needs, std::integer_sequence<int, Number...> /*all*/) {
  static constexpr decltype(&evaluate_run<Activation::none, Needs::both>) loops[][3] = {
      {evaluate_run<static_cast<Activation>(Number), Needs::values>,
       evaluate_run<static_cast<Activation>(Number), Needs::slopes>,
       evaluate_run<static_cast<Activation>(Number), Needs::both>}...};
  return loops[static_cast<int>(activation)][static_cast<int>(needs)];
}

}  // namespace

ActivationTable::ActivationTable(Activation activation, float negative_slope, Needs needs)
    : evaluate_(loop_for(activation, needs, std::make_integer_sequence<int, kActivations>())),
      negative_slope_(negative_slope) {}

}  // namespace wick::kernels
