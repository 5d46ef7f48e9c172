#include <wick/kernels/loops/divisor.h>
#include <wick/kernels/runtime/cuda_tools.h>
#include <wick/kernels/scan/scan.h>

namespace wick::kernels {
namespace {

template <class T, bool HasFactors, bool HasTerms>
__global__ void __launch_bounds__(kBlock, 2) scan_kernel(Scan op, Divisor<int64_t> inner) {
  struct Step {
    T factor, term;
  };
  grid_stride(op.outer * op.inner, [&](int64_t line) {
    const int64_t first = line / inner * op.size * op.inner + line % inner;
    Scan::Sum<T> value = HasTerms ? 0 : 1;
    const auto read = [&](int64_t step) {
      const int64_t at = first + op.distance(step);
      return Step{HasFactors ? static_cast<const T*>(op.factors)[at] : 1,
                  HasTerms ? static_cast<const T*>(op.terms)[at] : 0};
    };
    for_each_in_flight<8, int64_t>(0, op.size, 1, read, [&](int64_t step, Step given) {
      if constexpr (HasFactors) value *= given.factor;
      if constexpr (HasTerms) value += given.term;
      static_cast<T*>(op.output)[first + op.distance(step)] = static_cast<T>(value);
    });
  });
}

}  // namespace

void Scan::cuda(const Stream& stream) const {
  with_form([&]<class T, bool HasFactors, bool HasTerms>() {
    launch(scan_kernel<T, HasFactors, HasTerms>, grid_for(outer * inner), kBlock, 0, stream, *this,
           Divisor<int64_t>(inner));
  });
}

}  // namespace wick::kernels
