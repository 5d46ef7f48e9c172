// A CPU loop that chose among the activations for each element wouldn't be vectorized. So a kernel has one
// loop for all clamps, and looks any other activation up in a short table that is filled for each run of
// elements.
#pragma once

#include <array>

#include <wick/kernels/activation/formulas.h>
#include <wick/kernels/channels/cpu.h>

namespace wick::kernels {

/// What a pass needs of an activation.
enum class Needs : uint8_t { values, slopes, both };

/// An activation at each element of a run.
class ActivationTable {
 public:
  ActivationTable(Activation activation, float negative_slope, Needs needs);

  /// Evaluates it at `input(i)` for each element.
  template <class Input>
  void fill(int length, const Input& input) {
    WICK_INDEPENDENT
    for (int i = 0; i < length; ++i) values_[i] = input(i);
    fill(length, values_, kNoShifts.data());
  }
  /// The same at `x[i] + shifts[i]`.
  void fill(int length, const float* x, const float* shifts) {
    evaluate_(x, shifts, values_, slopes_, length, negative_slope_);
  }
  /// Writes those values to `y`, which may be `x`, and not into the table.
  void apply(int length, const float* x, const float* shifts, float* y) {
    evaluate_(x, shifts, y, slopes_, length, negative_slope_);
  }

  CurvePoint operator[](int i) const { return {values_[i], slopes_[i]}; }

 private:
  /// Adding a negative zero changes no number.
  alignas(64) static constexpr std::array<float, kRun> kNoShifts = [] {
    std::array<float, kRun> zeros{};
    zeros.fill(-0.0F);
    return zeros;
  }();

  void (*evaluate_)(const float* x, const float* shifts, float* values, float* slopes, int length,
                    float negative_slope);
  float negative_slope_;
  alignas(64) float values_[kRun];
  alignas(64) float slopes_[kRun];
};

/// The same for a clamp, which is cheaper to compute than to look up.
class ClampTable {
 public:
  ClampTable(Activation activation, float /*negative_slope*/, Needs /*needs*/) : clamp_(activation) {}

  template <class Input>
  void fill(int /*length*/, const Input& /*input*/) {}
  void fill(int /*length*/, const float* /*x*/, const float* /*shifts*/) {}
  void apply(int length, const float* x, const float* shifts, float* y) const {
    WICK_INDEPENDENT
#pragma GCC unroll 4
    for (int i = 0; i < length; ++i) y[i] = clamp_(x[i] + shifts[i]);
  }
  Clamp operator[](int /*i*/) const { return clamp_; }

 private:
  Clamp clamp_;
};

/// Calls `body.template operator()<Table>()` with the cheaper table that covers the activation.
template <class Body>
void with_activation_table(Activation activation, Body&& body) {
  is_clamp(activation) ? body.template operator()<ClampTable>() : body.template operator()<ActivationTable>();
}

}  // namespace wick::kernels
