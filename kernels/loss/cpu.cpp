#include <numeric>

#include <wick/kernels/loops/rows.h>
#include <wick/kernels/loss/formulas.h>
#include <wick/kernels/runtime/memory.h>

namespace wick::kernels {

void Loss::cpu() const {
  const Buffer scratch(batch.rows * sizeof(LossSums), Device::cpu);
  auto* rows = scratch.data<LossSums>();
  with_floating_type(batch.dtype, [&]<class T>() {
    for_each_row(batch.rows, batch.classes,
                 [this, rows](VectorTeam team, int64_t row) { rows[row] = loss_row<T>(*this, team, row); });
  });
  finish(*this, std::accumulate(rows, rows + batch.rows, LossSums{}));
}

void LossGradient::cpu() const {
  with_floating_type(batch.dtype, [&]<class T>() {
    for_each_row(batch.rows, batch.classes,
                 [this](VectorTeam team, int64_t row) { loss_gradient_row<T>(*this, team, row); });
  });
}

}  // namespace wick::kernels
