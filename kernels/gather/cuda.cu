#include <wick/kernels/gather/cuda_row_sums.h>
#include <wick/kernels/gather/formulas.h>
#include <wick/kernels/loops/cuda_elements.h>
#include <wick/kernels/loops/sorted.h>

namespace wick::kernels {
namespace {

/// A thread's elements share the work of finding their addresses and their index.
constexpr int kShortRun = 4;

template <class T, class Offset>
__device__ void index_run(const Gather& op, Offset offset, int length) {
  gather_run<T>(op, offset, length);
}

/// Scatters to `length` neighbouring outputs that have the same indices and neighbouring sources.
template <class T>
__device__ void collect_terms(const Scatter& op, int64_t line, int64_t position, const T* source, T* output,
                              int length) {
  const int64_t* sorted = op.sorted + line;
  if (position == 0 && op.size > 0 && is_in_range(sorted[0], op.outputs, op.fault))
    is_in_range(sorted[op.size - 1], op.outputs, op.fault);
  // With a constant bound, the sums stay in registers.
  const auto each = [length](auto body) {
    for (int i = 0; i < kShortRun; ++i) {
      if (i < length) body(i);
    }
  };
  if (op.kind == Scatter::Kind::overwrite) {
    const int64_t last = bisect(op.size, [=](int64_t at) { return sorted[at] <= position; }) - 1;
    if (last >= 0 && sorted[last] == position)
      each([&](int i) { output[i] = source[op.order[line + last] * op.stride + i]; });
    return;
  }
  Wide<T> sums[kShortRun] = {};
  if (op.kind == Scatter::Kind::add) each([&](int i) { sums[i] = convert<Wide<T>>(output[i]); });
  for_each_equal(sorted, op.size, position, [&](int64_t term) {
    const T* terms = source + op.order[line + term] * op.stride;
    each([&](int i) { sums[i] += convert<Wide<T>>(terms[i]); });
  });
  each([&](int i) { output[i] = convert<T>(sums[i]); });
}

template <class T, class Offset>
__device__ void index_run(const Scatter& op, Offset offset, int length) {
  const auto step = [&](int operand) { return op.indexer.strides[operand][0]; };
  const bool is_joint = step(Scatter::kIndex) == 0 && step(Scatter::kPosition) == 0 &&
                        step(Scatter::kSource) == 1 && step(Scatter::kOutput) == 1;
  const T* source = static_cast<const T*>(op.source) + offset(Scatter::kSource);
  T* output = static_cast<T*>(op.output) + offset(Scatter::kOutput);
  const int64_t line = offset(Scatter::kIndex);
  const int64_t position = offset(Scatter::kPosition);
#pragma unroll 1
  for (int i = 0; i < (is_joint ? 1 : length); ++i) {
    collect_terms(op, line + i * step(Scatter::kIndex), position + i * step(Scatter::kPosition),
                  source + i * step(Scatter::kSource), output + i * step(Scatter::kOutput),
                  is_joint ? length : 1);
  }
}

template <class T, class Operation>
__global__ void __launch_bounds__(kBlock)
    index_kernel(const __grid_constant__ Operation op, const __grid_constant__ PackedRows rows) {
  rows.for_each([&](int64_t row, int64_t place, int count) {
    index_run<T>(
        op, [&](int operand) { return op.indexer.offset(operand, row, place, rows.divisors); }, count);
  });
}

template <class Operation>
void launch_index(const Operation& op, const Stream& stream) {
  if (op.indexer.count == 0) return;
  const PackedRows rows(op.indexer, kShortRun);
  with_type(op.dtype, [&]<class T>() {
    launch(index_kernel<T, Operation>, grid_for(rows.packs), kBlock, 0, stream, op, rows);
  });
}

}  // namespace

void Gather::cuda(const Stream& stream) const { launch_index(*this, stream); }

void Scatter::cuda(const Stream& stream) const {
  if (indexer.count > 0 && !launch_row_sums(*this, stream)) launch_index(*this, stream);
}

}  // namespace wick::kernels
