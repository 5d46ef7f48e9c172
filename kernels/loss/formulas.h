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

/// Whether the score in a column keeps the label's own from being the row's argmax. As there, the first NaN
/// counts as the highest score.
WICK_HOST_DEVICE bool beats_label(float score, int column, float own, int label) {
  const bool is_behind =
      std::isnan(own) ? column >= label || !std::isnan(score) : (column < label ? score < own : score <= own);
  return !is_behind;
}

/// A row's loss from its label's log-probability. Only smoothing uses the mean of all of them.
WICK_HOST_DEVICE float smoothed_loss(const Classification& batch, float own, float mean) {
  return batch.smoothing > 0 ? (batch.smoothing - 1) * own - batch.smoothing * mean : -own;
}

/// Reports a label that is out of range.
WICK_HOST_DEVICE void check_label(const Classification& batch, int64_t label, FaultWord* fault) {
  if (!counts(batch, label) && label != batch.ignored_label)
    *fault = make_fault(Fault::bad_label, label, batch.classes);
}

/// Stores what a row has given, and checks its label.
WICK_HOST_DEVICE void store_row(const Loss& op, int64_t row, int64_t label, const Normalizer& normalize,
                                const LossSums& sums) {
  const Classification& batch = op.batch;
  check_label(batch, label, op.fault);
  if (op.each != nullptr) op.each[row] = static_cast<float>(sums.loss);
  if (!batch.logits) return;
  batch.normalizers[2 * row] = normalize.largest;
  batch.normalizers[2 * row + 1] = normalize.sum;
}

WICK_HOST_DEVICE Normalizer stored_normalizer(const Classification& batch, int64_t row) {
  return {batch.normalizers[2 * row], batch.normalizers[2 * row + 1]};
}

template <class T, class Team>
WICK_HOST_DEVICE float counted_loss(const Classification& batch, const Team& team, const T* scores,
                                    int64_t label, const Normalizer& normalize) {
  const float total = batch.smoothing > 0 ? team.sum([=](int j) { return normalize(scores[j]); }) : 0;
  return smoothed_loss(batch, normalize(scores[label]), total / static_cast<float>(batch.classes));
}

template <class T, class Team>
WICK_HOST_DEVICE LossSums loss_row(const Loss& op, const Team& team, int64_t row) {
  const Classification& batch = op.batch;
  const int64_t label = batch.labels[row];
  LossSums sums{};
  Normalizer normalize;
  if (counts(batch, label)) {
    const T* scores = static_cast<const T*>(batch.scores) + row * batch.classes;
    if (batch.logits) normalize = Normalizer::of(team, scores);
    const float own = convert<float>(scores[label]);
    const auto beats = [=](int j) {
      return beats_label(convert<float>(scores[j]), j, own, static_cast<int>(label)) ? 1.0F : 0.0F;
    };
    sums = {counted_loss(batch, team, scores, label, normalize),
            op.loss_and_correct != nullptr && team.sum(beats) == 0 ? 1 : 0, 1};
  }
  store_row(op, row, label, normalize, sums);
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

/// The gradients of one row's scores. As it is made by default, it gives zeros for probabilities of zero.
struct ScoreGradient {
  WICK_HOST_DEVICE static ScoreGradient of(const Classification& batch, float factor, int64_t label) {
    const float spread = batch.smoothing / static_cast<float>(batch.classes);
    return {factor, static_cast<int>(label), 1 - batch.smoothing + spread, spread};
  }
  WICK_HOST_DEVICE static ScoreGradient of(const LossGradient& op, int64_t row, int64_t label) {
    return of(op.batch, op.loss_gradient[op.per_row ? row : 0] / *op.divisor, label);
  }
  WICK_HOST_DEVICE static ScoreGradient of(const LossInPlace& op, int64_t row, int64_t label) {
    return of(op.batch, op.factors != nullptr ? op.factors[row] : 1, label);
  }

  /// For scores that are log-probabilities already, `probability` is 0.
  WICK_HOST_DEVICE float operator()(float probability, int column) const {
    return scale * (probability - (column == label ? wanted_at_label : wanted_elsewhere));
  }

  float scale = 0;
  int label = 0;
  float wanted_at_label = 0, wanted_elsewhere = 0;
};

template <class T, class Team>
WICK_HOST_DEVICE void loss_gradient_row(const LossGradient& op, const Team& team, int64_t row) {
  const Classification& batch = op.batch;
  const T* scores = static_cast<const T*>(batch.scores) + row * batch.classes;
  T* gradient = static_cast<T*>(op.score_gradient) + row * batch.classes;
  const int64_t label = batch.labels[row];
  if (!counts(batch, label)) return team.each([=](int j) { gradient[j] = convert<T>(0.0F); });

  const ScoreGradient of_score = ScoreGradient::of(op, row, label);
  if (!batch.logits) return team.each([=](int j) { gradient[j] = convert<T>(of_score(0, j)); });
  const Normalizer normalize = stored_normalizer(batch, row);
  team.each([=](int j) { gradient[j] = convert<T>(of_score(normalize.probability(scores[j]), j)); });
}

}  // namespace wick::kernels
