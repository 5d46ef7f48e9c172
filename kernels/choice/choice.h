#pragma once

#include <cmath>

#include <wick/kernels/loops/sorted.h>
#include <wick/kernels/runtime/fault.h>

namespace wick {
class Stream;
}

namespace wick::kernels {

/// Turns uniform numbers into categories, each as likely as its weight. All tensors are dense.
struct Choose {
  static constexpr const char* name = "choose";
  int64_t rows, categories, samples;
  const float *weights, *sums;  ///< The weights [rows, categories], and their running sums.
  const float* least;           ///< Each row's smallest weight.
  const float* uniform;         ///< [rows, samples], in [0, 1).
  int64_t* chosen;
  FaultWord* fault;  ///< Hears of a row that has a negative weight, or no finite and positive sum.

  WICK_HOST_DEVICE void choose(int64_t row, int64_t index) const {
    const float* own = sums + row * categories;
    const float total = own[categories - 1];
    const bool is_valid = least[row] >= 0 && total > 0 && total < INFINITY;
    if (!is_valid) *fault = make_fault(Fault::bad_weights);
    const float target = uniform[index] * total;
    int64_t category = bisect(categories - 1, [=](int64_t at) { return own[at] <= target; });
    // Rounding may have given a weight of 0 a chance.
    while (category > 0 && weights[row * categories + category] == 0) --category;
    chosen[index] = category;
  }

  void cpu() const;
  void cuda(const Stream& stream) const;
};

}  // namespace wick::kernels
