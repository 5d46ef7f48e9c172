#include <wick/kernels/loss/formulas.h>
#include <wick/kernels/rows/cuda.h>
#include <wick/kernels/runtime/memory.h>

namespace wick::kernels {
namespace {

template <class T>
__global__ void __launch_bounds__(kBlock) loss_kernel(Loss op, Tally* tallies) {
  for_each_row_by_warp(op.batch.rows, op.batch.classes, [&](WarpTeam team, int64_t row) {
    const Tally tally = loss_row<T>(op, team, row);
    if (team.leads()) tallies[row] = tally;
  });
}

/// One block adds the rows up in a fixed order, which atomics wouldn't.
__global__ void __launch_bounds__(kBlock) loss_total_kernel(Loss op, const Tally* tallies) {
  Tally all{};
  grid_stride(op.batch.rows, [&](int64_t row) { all = all + tallies[row]; });
  all = block_reduce(all);
  if (threadIdx.x == 0) finish(op, all);
}

template <class T>
__global__ void __launch_bounds__(kBlock) loss_gradient_kernel(LossGradient op) {
  for_each_row_by_warp(op.batch.rows, op.batch.classes,
                       [&](WarpTeam team, int64_t row) { loss_gradient_row<T>(op, team, row); });
}

}  // namespace

void Loss::cuda(const Stream& stream) const {
  const Buffer tallies(batch.rows * sizeof(Tally), Device::cuda);
  with_floating_type(batch.dtype, [&]<class T>() {
    launch(loss_kernel<T>, grid_for(batch.rows * kWarp), kBlock, 0, stream, *this, tallies.data<Tally>());
  });
  launch(loss_total_kernel, 1, kBlock, 0, stream, *this, tallies.data<Tally>());
}

void LossGradient::cuda(const Stream& stream) const {
  with_floating_type(batch.dtype, [&]<class T>() {
    launch(loss_gradient_kernel<T>, grid_for(batch.rows * kWarp), kBlock, 0, stream, *this);
  });
}

}  // namespace wick::kernels
