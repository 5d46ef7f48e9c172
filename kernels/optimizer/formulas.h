#pragma once

// The optimizers' arithmetic, in PyTorch's order of operations.

#include <cfloat>
#include <cmath>

#include <wick/kernels/optimizer/optimizer.h>
#include <wick/kernels/runtime/host_device.h>

namespace wick::kernels {

inline UpdateGroup make_group(UpdateKind kind, const UpdateSettings& settings) {
  const auto rounded = [](double value) { return static_cast<float>(value); };
  const bool decoupled = kind == UpdateKind::adamw;
  return {settings.lr,
          settings.momentum,
          settings.beta2,
          {.lr = rounded(settings.lr),
           .weight_decay = rounded(decoupled ? 0 : settings.weight_decay),
           .eps = rounded(settings.eps),
           .shrink = rounded(decoupled ? 1 - settings.lr * settings.weight_decay : 1),
           .momentum = rounded(settings.momentum),
           .momentum_rest = rounded(1 - settings.momentum),
           .beta2 = rounded(settings.beta2),
           .beta2_rest = rounded(1 - settings.beta2),
           .of_gradient = rounded(settings.nesterov ? 1 : 0),
           .of_velocity = rounded(settings.nesterov ? settings.momentum : 1)},
          kind};
}

WICK_HOST_DEVICE void adjust_scale(const LossScaling& scaling, bool skipped) {
  if (scaling.round[1] != 0) return;  // The scale falls only once in a round.
  if (skipped) {
    scaling.round[1] = 1;
    const auto lowered = static_cast<float>(scaling.round[0] * scaling.backoff_factor);
    *scaling.scale = lowered < scaling.min_scale ? scaling.min_scale : lowered;
    *scaling.good_steps = 0;
    ++*scaling.skipped_steps;
  } else if (scaling.begins_iteration && ++*scaling.good_steps >= scaling.growth_interval) {
    const double raised = *scaling.scale * scaling.growth_factor;
    if (raised <= LossScaling::kMaxScale) *scaling.scale = static_cast<float>(raised);
    *scaling.good_steps = 0;
  }
}

/// Makes the step's decision from the sum of all gradients' squares.
WICK_HOST_DEVICE void decide(const PrepareUpdate& step, double squares) {
  const bool scaled = step.scaling.scale != nullptr;
  if (scaled && step.scaling.begins_round) {
    step.scaling.round[0] = *step.scaling.scale;
    step.scaling.round[1] = 0;
  }
  const double unscale = scaled ? 1.0 / step.scaling.round[0] : 1.0;
  const double norm = std::sqrt(squares) * unscale;
  const double allowed = *step.max_norm / (norm + 1e-6);
  const double clip = *step.max_norm == 0 || allowed > 1 ? 1 : allowed;  // A NaN comes through.
  const bool finite = squares <= DBL_MAX;

  *step.norm = static_cast<float>(norm);
  *step.decision = {static_cast<float>(unscale), static_cast<float>(clip), scaled && !finite};
  if (scaled) adjust_scale(step.scaling, !finite);
}

WICK_HOST_DEVICE bool sums_squares(const PrepareUpdate& step) {
  return step.decision != nullptr || step.own_squares != nullptr;
}

WICK_HOST_DEVICE void use_squares(const PrepareUpdate& step, double squares) {
  if (step.own_squares != nullptr) {
    *step.own_squares = squares;
  } else {
    decide(step, squares);
  }
}

WICK_HOST_DEVICE bool skips(const Decision* decision) { return decision != nullptr && decision->skip; }

WICK_HOST_DEVICE float adjusted(float gradient, Decision decision) {
  return gradient * decision.unscale * decision.clip;
}

/// Whether the update writes the gradients back, because it has used other values than the stored ones.
WICK_HOST_DEVICE bool changes_gradients(Decision decision) {
  return !decision.skip && (decision.unscale != 1 || decision.clip != 1);
}

/// What it writes. The zeros after a parameter must stay zeros even if the factor is NaN, since they are a
/// part of every later norm.
WICK_HOST_DEVICE float written_back(float gradient, Decision decision) {
  return gradient == 0 ? gradient : adjusted(gradient, decision);
}

/// Counts an update of a parameter.
WICK_HOST_DEVICE void count_update(const PrepareUpdate& step, Member member) {
  const UpdateGroup& group = step.groups[member.group];
  const auto count = static_cast<double>(++step.counts[member.parameter]);
  if (!is_adam(group.kind)) return;
  step.corrections[member.parameter] = {static_cast<float>(group.lr / (1 - std::pow(group.beta1, count))),
                                        static_cast<float>(std::sqrt(1 - std::pow(group.beta2, count)))};
}

// Each formula updates one weight, and the first kStates of its two running averages.

struct PlainSgd : Coefficients {
  static constexpr int kStates = 0;

  WICK_HOST_DEVICE void operator()(float& weight, float gradient, float& /*first*/, float& /*second*/) const {
    weight -= lr * (gradient + weight_decay * weight);
  }
};

struct MomentumSgd : Coefficients {
  static constexpr int kStates = 1;

  WICK_HOST_DEVICE void operator()(float& weight, float gradient, float& velocity, float& /*second*/) const {
    gradient += weight_decay * weight;
    velocity = momentum * velocity + gradient;
    weight -= lr * (of_gradient * gradient + of_velocity * velocity);
  }
};

struct AdamFormula : Coefficients, Correction {
  static constexpr int kStates = 2;

  WICK_HOST_DEVICE void operator()(float& weight, float gradient, float& mean, float& square) const {
    gradient += weight_decay * weight;
    // Like torch.lerp, this starts from the nearer end, which rounds less.
    const float gap = gradient - mean;
    mean = momentum_rest < 0.5F ? mean + momentum_rest * gap : gradient - momentum * gap;
    square = beta2 * square + beta2_rest * gradient * gradient;
    weight = shrink * weight - step_size * mean / (std::sqrt(square) / root + eps);
  }
};

struct AdadeltaFormula : Coefficients {
  static constexpr int kStates = 2;

  WICK_HOST_DEVICE void operator()(float& weight, float gradient, float& square, float& delta_square) const {
    gradient += weight_decay * weight;
    square = momentum * square + momentum_rest * gradient * gradient;
    const float delta = std::sqrt(delta_square + eps) / std::sqrt(square + eps) * gradient;
    delta_square = momentum * delta_square + momentum_rest * delta * delta;
    weight -= lr * delta;
  }
};

struct RmspropFormula : Coefficients {
  static constexpr int kStates = 2;

  WICK_HOST_DEVICE void operator()(float& weight, float gradient, float& square, float& velocity) const {
    gradient += weight_decay * weight;
    square = beta2 * square + beta2_rest * gradient * gradient;
    velocity = momentum * velocity + gradient / (std::sqrt(square) + eps);
    weight -= lr * velocity;
  }
};

struct Stage {
  static constexpr int kStates = 2;

  WICK_HOST_DEVICE void operator()(float& weight, float gradient, float& saved, float& staged) const {
    saved = weight;
    staged = gradient;
  }
};

struct Restore {
  static constexpr int kStates = 1;

  WICK_HOST_DEVICE void operator()(float& weight, float /*gradient*/, float& saved, float& /*second*/) const {
    weight = saved;
  }
};

/// Calls `body(formula, decision)` for a parameter, unless the step leaves it alone.
template <class Body>
WICK_HOST_DEVICE void with_formula(const Update& update, Member member, Body body) {
  const Decision decision = update.decision == nullptr ? Decision{1, 1, false} : *update.decision;
  const UpdateKind kind = update.groups[member.group].kind;
  const Coefficients coefficients = update.groups[member.group].coefficients;
  if (update.restore) {
    if (decision.skip && kind == UpdateKind::stage) body(Restore{}, decision);
    return;
  }
  if (decision.skip && kind != UpdateKind::stage) return;
  switch (kind) {
    case UpdateKind::sgd:
      return coefficients.momentum != 0 ? body(MomentumSgd{coefficients}, decision)
                                        : body(PlainSgd{coefficients}, decision);
    case UpdateKind::adam:
    case UpdateKind::adamw:
      return body(AdamFormula{coefficients, update.corrections[member.parameter]}, decision);
    case UpdateKind::adadelta: return body(AdadeltaFormula{coefficients}, decision);
    case UpdateKind::rmsprop: return body(RmspropFormula{coefficients}, decision);
    case UpdateKind::stage: return body(Stage{}, decision);
  }
}

/// One update of an exponential average.
struct AverageFormula {
  WICK_HOST_DEVICE explicit AverageFormula(const UpdateAverages& op)
      : share(static_cast<float>(1 - op.decay)) {
    if (op.unbiased) share /= -expm1f(static_cast<float>(*op.updates) * log1pf(-share));
    if (*op.updates == 1) share = 1;
  }

  WICK_HOST_DEVICE float operator()(float average, float weight) const {
    return share == 1 ? weight : average + share * (weight - average);
  }

  float share;  ///< The present weight's.
};

}  // namespace wick::kernels
