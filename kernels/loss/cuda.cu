#include <wick/kernels/loops/cuda_last_block.h>
#include <wick/kernels/loops/cuda_rows.h>
#include <wick/kernels/loss/formulas.h>
#include <wick/kernels/runtime/memory.h>

namespace wick::kernels {
namespace {

template <class T>
__global__ void __launch_bounds__(kBlock) loss_kernel(Loss op, LossSums* partials, unsigned* arrivals) {
  LossSums all{};
  for_each_row_by_warp(op.batch.rows, op.batch.classes, [&](WarpTeam team, int64_t row) {
    const LossSums sums = loss_row<T>(op, team, row);
    if (team.leads()) all = all + sums;
  });
  if (grid_reduce(all, partials, arrivals) && threadIdx.x == 0) finish(op, all);
}

template <class T>
__global__ void __launch_bounds__(kBlock) loss_gradient_kernel(LossGradient op) {
  for_each_row_by_warp(op.batch.rows, op.batch.classes,
                       [&](WarpTeam team, int64_t row) { loss_gradient_row<T>(op, team, row); });
}

}  // namespace

void Loss::cuda(const Stream& stream) const {
  const unsigned blocks = grid_for(batch.rows * kWarp);
  const Buffer partials(blocks * sizeof(LossSums), Device::cuda);
  with_floating_type(batch.dtype, [&]<class T>() {
    launch(loss_kernel<T>, blocks, kBlock, 0, stream, *this, partials.data<LossSums>(), arrival_counters());
  });
}

void LossGradient::cuda(const Stream& stream) const {
  with_floating_type(batch.dtype, [&]<class T>() {
    launch(loss_gradient_kernel<T>, grid_for(batch.rows * kWarp), kBlock, 0, stream, *this);
  });
}

}  // namespace wick::kernels
