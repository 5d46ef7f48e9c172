#pragma once

#include <wick/kernels/runtime/element.h>

namespace wick {
class Stream;
}

namespace wick::kernels {

/// output[i] = factors[i] × output[i - 1] + terms[i], along the middle of dense [outer, size, inner], in
/// float32 or int64. Without factors those are running sums, and without terms running products. Only lines
/// are shared among threads.
struct Scan {
  static constexpr const char* name = "scan";
  DType dtype;
  int64_t outer, size, inner;
  bool backwards;  ///< Starts from the end.
  const void *factors, *terms;
  void* output;

  template <class T>
  using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;  ///< Integers wrap around.

  /// How far a line's element of that step lies from its first.
  WICK_HOST_DEVICE int64_t distance(int64_t step) const {
    return (backwards ? size - 1 - step : step) * inner;
  }

  /// Calls `body.template operator()<T, HasFactors, HasTerms>()`. Only gradients have both.
  template <class Body>
  void with_form(Body body) const {
    if (factors != nullptr && terms != nullptr) return body.template operator()<float, true, true>();
    const auto with_one = [&]<class T>() {
      factors != nullptr ? body.template operator()<T, true, false>()
                         : body.template operator()<T, false, true>();
    };
    is_floating(dtype) ? with_one.template operator()<float>() : with_one.template operator()<int64_t>();
  }

  void cpu() const;
  void cuda(const Stream& stream) const;
};

}  // namespace wick::kernels
