// What selection doesn't take is a merge sort, in which every element works out its own place. So all run in
// parallel, and none waits for another.
#include <wick/kernels/loops/divisor.h>
#include <wick/kernels/loops/sorted.h>
#include <wick/kernels/runtime/cuda_tools.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/kernels/sort/cuda_select.h>
#include <wick/kernels/sort/sort.h>

namespace wick::kernels {
namespace {

constexpr int64_t kFirstRun = 128;

/// Sorts runs of kFirstRun columns. An element's place is the number of those that precede it.
template <class T>
__global__ void __launch_bounds__(kBlock)
    sort_runs_kernel(Sort op, Divisor<int64_t> columns, int64_t* sorted) {
  grid_stride(op.rows * op.columns, [&](int64_t index) {
    const int64_t column = index % columns;
    const T* row = static_cast<const T*>(op.input) + (index - column);
    const int64_t first = column & -kFirstRun;
    int64_t place = first;
    for (int64_t other = first; other < std::min(first + kFirstRun, op.columns); ++other)
      place += op.precedes(row, other, column) ? 1 : 0;
    sorted[index - column + place] = column;
  });
}

/// Merges pairs of sorted runs. An element finds by bisection how many of the other run precede it.
template <class T>
__global__ void __launch_bounds__(kBlock)
    merge_runs_kernel(Sort op, Divisor<int64_t> columns, int64_t run, const int64_t* runs, int64_t* merged) {
  grid_stride(op.rows * op.columns, [&](int64_t index) {
    const int64_t place = index % columns;
    const int64_t start = index - place;
    const T* row = static_cast<const T*>(op.input) + start;
    const int64_t other = (place & -run) ^ run;
    const int64_t ahead = bisect(std::min(other + run, op.columns) - other, [&](int64_t at) {
      return op.precedes(row, runs[start + other + at], runs[index]);
    });
    merged[start + (place & ~run) + ahead] = runs[index];
  });
}

}  // namespace

void Sort::cuda(const Stream& stream) const {
  if (rows * kept == 0) return;
  if (columns > kFirstRun && with_type(dtype, [&]<class T>() { return launch_selection<T>(*this, stream); }))
    return;
  const auto merges = static_cast<int>(std::bit_width(static_cast<uint64_t>((columns - 1) / kFirstRun)));
  const Buffer scratch(merges > 0 ? rows * columns * sizeof(int64_t) : 0, Device::cuda);
  // The passes alternate between two buffers, and the last writes the result.
  const auto after = [&](int passes) { return (merges - passes) % 2 == 0 ? order : scratch.data<int64_t>(); };
  const unsigned grid = grid_for(rows * columns);
  const Divisor<int64_t> width(columns);
  with_type(dtype, [&]<class T>() {
    launch(sort_runs_kernel<T>, grid, kBlock, 0, stream, *this, width, after(0));
    for (int pass = 0; pass < merges; ++pass)
      launch(merge_runs_kernel<T>, grid, kBlock, 0, stream, *this, width, kFirstRun << pass, after(pass),
             after(pass + 1));
  });
}

}  // namespace wick::kernels
