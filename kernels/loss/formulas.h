#pragma once

#include <wick/kernels/loss/loss.h>
#include <wick/kernels/softmax/formulas.h>

namespace wick::kernels {

/// What rows add up to.
struct LossSums {
  double loss;
  int correct, counted;

  WICK_HOST_DEVICE LossSums operator+(LossSums other) const {
    return {loss + other.loss, correct + other.correct, counted + other.counted};
  }
};

WICK_HOST_DEVICE bool counts(const Classification& batch, int64_t label) {
  return label != batch.ignored_label && label >= 0 && label < batch.classes;
}

/// Scores one row, and gives every member of the team its sums.
template <class T, class Team>
WICK_HOST_DEVICE LossSums loss_row(const Loss& op, const Team& team, int64_t row) {
  const Classification& batch = op.batch;
  const int64_t label = batch.labels[row];
  LossSums sums{};
  if (counts(batch, label)) {
    const T* scores = static_cast<const T*>(batch.scores) + row * batch.classes;
    const Normalizer normalize = batch.logits ? Normalizer::of(team, scores) : Normalizer{};
    if (batch.logits && team.leads()) {
      batch.normalizers[2 * row] = normalize.largest;
      batch.normalizers[2 * row + 1] = normalize.sum;
    }
    float loss = -normalize(scores[label]);
    if (batch.smoothing > 0) {
      const float uniform =
          -team.sum([=](int j) { return normalize(scores[j]); }) / static_cast<float>(batch.classes);
      loss = (1 - batch.smoothing) * loss + batch.smoothing * uniform;
    }
    const auto beats_label = [=, own = convert<float>(scores[label])](int j) {
      const float other = convert<float>(scores[j]);
      // As in argmax, the first NaN counts as the highest score.
      const bool behind =
          std::isnan(own) ? j >= label || !std::isnan(other) : (j < label ? other < own : other <= own);
      return behind ? 0.0F : 1.0F;
    };
    sums = {loss, op.loss_and_correct != nullptr && team.sum(beats_label) == 0 ? 1 : 0, 1};
  } else if (label != batch.ignored_label && team.leads()) {
    *op.fault = make_fault(Fault::bad_label, label, batch.classes);
  }
  if (op.each != nullptr && team.leads()) op.each[row] = static_cast<float>(sums.loss);
  return sums;
}

WICK_HOST_DEVICE void finish(const Loss& op, LossSums all) {
  const int divisor = op.mean && all.counted > 0 ? all.counted : 1;
  *op.divisor = static_cast<float>(divisor);
  if (op.total != nullptr) *op.total = static_cast<float>(all.loss / divisor);
  if (op.loss_and_correct == nullptr) return;
  op.loss_and_correct[0] += static_cast<float>(all.loss);
  op.loss_and_correct[1] += static_cast<float>(all.correct);
  op.loss_and_correct[2] += static_cast<float>(all.counted);
}

template <class T, class Team>
WICK_HOST_DEVICE void loss_gradient_row(const LossGradient& op, const Team& team, int64_t row) {
  const Classification& batch = op.batch;
  const T* scores = static_cast<const T*>(batch.scores) + row * batch.classes;
  T* gradient = static_cast<T*>(op.score_gradient) + row * batch.classes;
  const int64_t label = batch.labels[row];
  if (!counts(batch, label)) return team.each([=](int j) { gradient[j] = convert<T>(0.0F); });

  const float scale = op.loss_gradient[op.per_row ? row : 0] / *op.divisor;
  const auto wanted = [label, smoothing = batch.smoothing,
                       spread = batch.smoothing / static_cast<float>(batch.classes)](int j) {
    return j == label ? 1 - smoothing + spread : spread;
  };
  if (!batch.logits) return team.each([=](int j) { gradient[j] = convert<T>(-scale * wanted(j)); });
  const Normalizer normalize{batch.normalizers[2 * row], batch.normalizers[2 * row + 1]};
  team.each([=](int j) { gradient[j] = convert<T>(scale * (normalize.probability(scores[j]) - wanted(j))); });
}

}  // namespace wick::kernels
