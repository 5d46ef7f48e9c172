// Reflections make the matrix tridiagonal, and rotations then wear its off-diagonal away. Both are applied to
// whole rows, so the loops are vectorized.
#include <cmath>
#include <numeric>

#include <wick/kernels/matmul/eigen.h>
#include <wick/kernels/runtime/parallel.h>

namespace wick::kernels {
namespace {

/// The rows and columns [0, size) of a square matrix.
struct Corner {
  double* data;
  int64_t stride, size;

  /// Writes v × corner.
  void combine_rows(const double* v, double* sum) const {
    std::fill_n(sum, size, 0.0);
    for (int64_t i = 0; i < size; ++i) {
      WICK_INDEPENDENT
      for (int64_t j = 0; j < size; ++j) sum[j] += v[i] * data[i * stride + j];
    }
  }

  void subtract_product(const double* column, const double* row) const {
    for (int64_t i = 0; i < size; ++i) {
      WICK_INDEPENDENT
      for (int64_t j = 0; j < size; ++j) data[i * stride + j] -= column[i] * row[j];
    }
  }
};

/// Leaves the diagonal in place, and writes what lies beside it. Row k is left with the v of its reflection,
/// I - v vᵀ, in its first k places.
void make_tridiagonal(double* matrix, int64_t n, double* beside, double* w) {
  for (int64_t k = n - 1; k > 0; --k) {
    double* v = matrix + k * n;
    const double length = std::sqrt(std::inner_product(v, v + k, v, 0.0));
    beside[k - 1] = -std::copysign(length, v[k - 1]);
    const double scale = length < 1e-140 ? 0 : 1 / std::sqrt(length * (length + std::fabs(v[k - 1])));
    v[k - 1] -= beside[k - 1];
    for (int64_t i = 0; i < k; ++i) v[i] *= scale;

    const Corner rest{matrix, n, k};
    rest.combine_rows(v, w);
    const double half = std::inner_product(v, v + k, w, 0.0) / 2;
    for (int64_t i = 0; i < k; ++i) w[i] -= half * v[i];
    rest.subtract_product(v, w);
    rest.subtract_product(w, v);
  }
}

/// Multiplies those reflections into `rows`, which holds zeros, so that each row is a new axis.
void gather_reflections(const double* matrix, int64_t n, double* rows, double* w) {
  for (int64_t k = 1; k <= n; ++k) {
    rows[(k - 1) * (n + 1)] = 1;
    if (k == n) break;
    const Corner corner{rows, n, k};
    corner.combine_rows(matrix + k * n, w);
    corner.subtract_product(matrix + k * n, w);
  }
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < i; ++j) std::swap(rows[i * n + j], rows[j * n + i]);
  }
}

/// One QR step on the places [first, last], with Wilkinson's shift. It chases a bulge down the diagonal.
void sweep(double* values, double* beside, int64_t first, int64_t last, double* rows, int64_t n) {
  const double gap = (values[last - 1] - values[last]) / 2;
  const double square = beside[last - 1] * beside[last - 1];
  double x =
      values[first] - values[last] + square / (gap + std::copysign(std::sqrt(gap * gap + square), gap));
  double bulge = beside[first];
  for (int64_t k = first; k < last; ++k) {
    const double length = std::sqrt(x * x + bulge * bulge);
    const double c = length == 0 ? 1 : x / length;
    const double s = length == 0 ? 0 : bulge / length;
    if (k > first) beside[k - 1] = length;
    const double turned = s * (values[k + 1] - values[k]) + 2 * c * beside[k];
    values[k] += s * turned;
    values[k + 1] -= s * turned;
    x = beside[k] = c * turned - beside[k];
    bulge = s * beside[k + 1];
    beside[k + 1] *= k + 1 < last ? c : 1;
    double* a = rows + k * n;
    double* b = a + n;
    WICK_INDEPENDENT
    for (int64_t i = 0; i < n; ++i) {
      const double old = a[i];
      a[i] = c * old + s * b[i];
      b[i] = c * b[i] - s * old;
    }
  }
}

}  // namespace

Diagonalized diagonalize(std::span<double> matrix, int64_t n) {
  Diagonalized result{std::vector<double>(n), std::vector<double>(n * n)};
  std::vector<double> spare(2 * n);
  const double negligible =
      1e-14 * std::sqrt(std::inner_product(matrix.begin(), matrix.end(), matrix.begin(), 0.0));
  vectorized([=, values = result.values.data(), rows = result.vectors.data(), beside = spare.data()] {
    make_tridiagonal(matrix.data(), n, beside, beside + n);
    gather_reflections(matrix.data(), n, rows, beside + n);
    for (int64_t i = 0; i < n; ++i) values[i] = matrix[i * (n + 1)];
    for (int64_t last = n - 1; last > 0;) {
      int64_t first = last;
      while (first > 0 && std::fabs(beside[first - 1]) > negligible) --first;
      first == last ? void(--last) : sweep(values, beside, first, last, rows, n);
    }
  });
  return result;
}

}  // namespace wick::kernels
