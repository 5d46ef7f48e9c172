#pragma once

// The CPU's loop over rows. A row's team is a vector loop, which visits its columns with each(), sum() and
// max().

#include <algorithm>
#include <cmath>

#include <wick/kernels/runtime/parallel.h>

namespace wick::kernels {

struct VectorTeam {
  int columns;

  template <class Body>
  void each(Body body) const {
    WICK_INDEPENDENT
    for (int column = 0; column < columns; ++column) body(column);
  }

  template <class Term>
  float sum(Term term) const {
    double total = 0;  // A few lanes of float would lose digits over a long row.
    for (int begin = 0; begin < columns; begin += kStretch) {
      total +=
          fold(begin, std::min(begin + kStretch, columns), 0, term, [](float a, float b) { return a + b; });
    }
    return static_cast<float>(total);
  }

  /// Passes over NaN.
  template <class Term>
  float max(Term term) const {
    return fold(0, columns, -INFINITY, term,
                [](float most, float value) { return value > most ? value : most; });
  }

 private:
  static constexpr int kStretch = 512;

  template <class Term, class Join>
  static float fold(int begin, int end, float none, Term term, Join join) {
    constexpr int lanes = 16;
    alignas(64) float folded[lanes];
    for (float& lane : folded) lane = none;
    // The last few columns come first, so that the others fill whole vectors.
    const int rest = (end - begin) % lanes;
    for (int i = 0; i < rest; ++i) folded[i] = join(none, term(end - rest + i));
    for (; begin + lanes <= end; begin += lanes) {
#pragma omp simd
      for (int i = 0; i < lanes; ++i) folded[i] = join(folded[i], term(begin + i));
    }
    for (int i = 0; i < lanes / 2; ++i) folded[i] = join(folded[i], folded[i + lanes / 2]);
    for (int i = 0; i < lanes / 4; ++i) folded[i] = join(folded[i], folded[i + lanes / 4]);
    return join(join(folded[0], folded[2]), join(folded[1], folded[3]));
  }
};

/// Calls `body(team, row)` for each row.
template <class Body>
void for_each_row(int64_t rows, int columns, const Body& body) {
  parallel_for(rows, int64_t{4} * columns, [=](Share share) {
    for (int64_t row = share.begin; row < share.end; ++row) body(VectorTeam{columns}, row);
  });
}

}  // namespace wick::kernels
