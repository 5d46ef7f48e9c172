#pragma once

// An optimizer's step over all its parameters at once. Whatever changes between steps is behind a pointer
// into the device's memory, so that a captured step follows it.

#include <cstdint>

namespace wick {
class Stream;
}

namespace wick::kernels {

/// What Update does with a group's parameters. The first five are whole updates. `stage` prepares for a rule
/// that is written with tensor operations: it saves the weights, and writes the unscaled and clipped
/// gradients.
enum class UpdateKind : uint8_t { sgd, adam, adamw, adadelta, rmsprop, stage };

constexpr bool is_adam(UpdateKind kind) { return kind == UpdateKind::adam || kind == UpdateKind::adamw; }

/// A group's options, under one set of names for all rules.
struct UpdateSettings {
  double lr = 0;
  double weight_decay = 0;
  double momentum = 0;  ///< Also Adam's beta1 and Adadelta's rho.
  double beta2 = 0;     ///< Also RMSprop's alpha.
  double eps = 0;
  bool nesterov = false;
};

/// The settings as elements' arithmetic needs them: derived in double and rounded once, as PyTorch's are.
struct Coefficients {
  float lr, weight_decay, eps;
  float shrink;                                      ///< AdamW's factor on the weights.
  float momentum, momentum_rest, beta2, beta2_rest;  ///< A rest is 1 minus its namesake.
  float of_gradient, of_velocity;  ///< SGD's direction: 0 and 1, or with Nesterov 1 and the momentum.
};

/// What the device holds for a group.
struct UpdateGroup {
  double lr, beta1, beta2;  ///< For Adam's corrections.
  Coefficients coefficients;
  UpdateKind kind;
  uint8_t unused[7] = {};  ///< Padding would carry stray bytes of the host to the device.
};

/// Stores a few words that travel as a kernel's argument. Unlike a copy from the host, this never waits for
/// the GPU, which may itself be waiting for other ranks.
struct StoreWords {
  static constexpr const char* name = "optimizer_settings";
  static constexpr int kCapacity = 256;

  uint64_t* to;
  int count;
  uint64_t words[kCapacity];

  void cpu() const;
  void cuda(const Stream& stream) const;
};

/// A parameter that a step updates.
struct Member {
  int32_t parameter, group;
};

/// A run of one parameter's elements: the work of one block on a GPU. Its length is a multiple of
/// kGranule, and its addresses are aligned to 16 bytes, so there are no odd ends.
struct Segment {
  static constexpr int kGranule = 16;
  static constexpr int kMaxLength = 2048;

  float* weights;
  float* gradients;
  /// SGD's momentum buffer, Adam's first moment, the mean square gradient, or the staged weights.
  float* first;
  /// Adam's second moment, Adadelta's mean square update, RMSprop's momentum buffer, or the staged gradients.
  /// For SGD, the same as `first`.
  float* second;
  int64_t length;
  Member member;
};

/// A loss scaler's state and rules. Without a scale, steps are neither unscaled nor skipped.
struct LossScaling {
  /// The largest whose reciprocal isn't subnormal.
  static constexpr double kMaxScale = 0x1p126;

  float* scale = nullptr;
  int64_t* good_steps = nullptr;  ///< Since the scale last changed.
  int64_t* skipped_steps = nullptr;
  /// Several optimizers may step on the gradients of one scaled loss, and the first may change the scale. So
  /// it leaves the others two floats: the scale that was used, and whether any of them has skipped its step.
  float* round = nullptr;
  bool begins_round = true;
  /// Whether this step counts towards the scale's growth. An iteration with several losses counts once.
  bool begins_iteration = true;
  double growth_factor = 1, backoff_factor = 1;
  int64_t growth_interval = 0;
  float min_scale = 0;
};

struct Decision {
  float unscale, clip;  ///< Factors on the gradients. Their product might underflow.
  bool skip;
};

/// Adam's bias corrections for one parameter.
struct Correction {
  float step_size;  ///< The rate over the first moment's correction.
  float root;       ///< The square root of the second moment's.
};

/// What a step works out once, ahead of its elements: whether it is skipped, the gradients' factors, the next
/// loss scale, the counts of updates, and Adam's corrections.
struct PrepareUpdate {
  static constexpr const char* name = "optimizer_prepare";

  /// The gradients' squares are summed in double, where the sum is finite exactly if they all are.
  const Segment* segments = nullptr;
  int segment_count = 0;
  const float* max_norm = nullptr;  ///< 0 there means no clipping.
  LossScaling scaling = {};
  float* norm = nullptr;
  Decision* decision = nullptr;  ///< If null, nothing is decided.

  /// A sharded step runs this twice. The first run only writes the sum of its segments' squares here. The
  /// second has no segments, and decides by all ranks' sums.
  double* own_squares = nullptr;
  const double* ranks_squares = nullptr;
  int ranks = 0;

  const Member* members = nullptr;
  int member_count = 0;  ///< The parameters whose updates are counted.
  const UpdateGroup* groups = nullptr;
  int64_t* counts = nullptr;  ///< By parameter, as the corrections are.
  Correction* corrections = nullptr;

  void cpu() const;
  void cuda(const Stream& stream) const;
};

/// Updates the segments' weights and running averages, and leaves their gradients unscaled and clipped.
struct Update {
  static constexpr const char* name = "optimizer_update";

  const Segment* segments;
  int segment_count;
  const UpdateGroup* groups;
  const Correction* corrections;  ///< For Adam.
  const Decision* decision;       ///< Null without scaling and clipping.
  bool restore = false;           ///< Instead, puts the staged weights back if the step is skipped.

  void cpu() const;
  void cuda(const Stream& stream) const;
};

/// A run of one tensor's elements, and of their averages: the work of one block on a GPU.
struct AveragedRun {
  static constexpr int kMaxLength = 2048;

  const float* weights;
  float* averages;
  int64_t length;
};

/// Moves the averages of any number of tensors towards their values.
struct UpdateAverages {
  static constexpr const char* name = "weight_average";

  const AveragedRun* runs;
  int run_count;
  const int64_t* updates;  ///< Counting this one.
  double decay;
  bool unbiased;

  void cpu() const;
  void cuda(const Stream& stream) const;
};

}  // namespace wick::kernels
