#include <wick/kernels/runtime/parallel.h>
#include <wick/kernels/scan/scan.h>

namespace wick::kernels {
namespace {

/// Each step waits for the one before it, so Lanes lines go side by side. They lie `apart` elements apart.
template <class T, int Lanes, bool HasFactors, bool HasTerms>
void scan_lines(const Scan& op, int64_t first, int64_t apart) {
  Scan::Sum<T> values[Lanes];
  for (auto& value : values) value = HasTerms ? 0 : 1;
  const auto* factors = static_cast<const T*>(op.factors);
  const auto* terms = static_cast<const T*>(op.terms);
  T* __restrict output = static_cast<T*>(op.output);
  for (int64_t step = 0; step < op.size; ++step) {
    for (int lane = 0; lane < Lanes; ++lane) {
      const int64_t at = first + op.distance(step) + lane * apart;
      if constexpr (HasFactors) values[lane] *= factors[at];
      if constexpr (HasTerms) values[lane] += terms[at];
      output[at] = static_cast<T>(values[lane]);
    }
  }
}

template <class T, bool HasFactors, bool HasTerms>
void scan_all(const Scan& given) {
  constexpr int wide = 32;
  constexpr int few = 4;
  parallel_for(given.outer * given.inner, 2 * given.size, [op = given](Share share) {
    for (int64_t line = share.begin; line < share.end;) {
      const int64_t column = line % op.inner;
      const int64_t first = (line - column) * op.size + column;
      const int64_t left = op.inner == 1 ? share.end - line : std::min(share.end - line, op.inner - column);
      const int lanes = op.inner > 1 && left >= wide ? wide : (left >= few ? few : 1);
      if (lanes == wide) scan_lines<T, wide, HasFactors, HasTerms>(op, first, 1);
      if (lanes == few) scan_lines<T, few, HasFactors, HasTerms>(op, first, op.inner == 1 ? op.size : 1);
      if (lanes == 1) scan_lines<T, 1, HasFactors, HasTerms>(op, first, 0);
      line += lanes;
    }
  });
}

}  // namespace

void Scan::cpu() const {
  with_form([&]<class T, bool HasFactors, bool HasTerms>() { scan_all<T, HasFactors, HasTerms>(*this); });
}

}  // namespace wick::kernels
