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

void LossInPlace::cpu() const {
  with_floating_type(batch.dtype, [&]<class T>() {
    for_each_row(batch.rows, batch.classes, [op = *this](VectorTeam team, int64_t row) {
      const T* scores = static_cast<const T*>(op.batch.scores) + row * op.row_stride;
      const int64_t label = op.batch.labels[row];
      const bool counted = counts(op.batch, label);
      check_label(op.batch, label, op.fault);
      const Normalizer normalize = counted ? Normalizer::of(team, scores) : Normalizer{};
      op.each[row] = counted ? counted_loss(op.batch, team, scores, label, normalize) : 0;
      if (op.gradient == nullptr) return;
      T* own = static_cast<T*>(op.gradient) + row * op.row_stride;
      if (!counted) return team.each([=](int j) { own[j] = convert<T>(0.0F); });
      const ScoreGradient of_score = ScoreGradient::of(op, row, label);
      team.each([=](int j) { own[j] = convert<T>(of_score(normalize.probability(own[j]), j)); });
    });
  });
}

}  // namespace wick::kernels
