#pragma once

#include <cstdint>

#include <wick/kernels/runtime/dtype.h>
#include <wick/kernels/runtime/fault.h>

namespace wick {
class Stream;
}

namespace wick::kernels {

/// Dense [rows, classes] scores and their labels.
struct Classification {
  DType dtype;
  int64_t rows;
  int classes;
  const void* scores;
  bool logits;  ///< Otherwise the scores are log-probabilities already.
  const int64_t* labels;
  int64_t ignored_label;
  float smoothing;
  /// For logits, two floats a row: the largest and the sum of exponentials. Loss writes them for the
  /// gradient.
  float* normalizers;
  /// Between a row's scores. Only a GPU takes more than 1, for dense [rows / stride, classes, stride].
  int64_t stride = 1;
};

/// Softmax, negative log-likelihood and accuracy in one pass. Results are float32.
struct Loss {
  static constexpr const char* name = "loss";
  Classification batch;
  float* each;     ///< Each row's loss, or null.
  float* total;    ///< Their sum divided by `*divisor`, or null.
  bool mean;       ///< Whether that is the number of rows that count, or 1.
  float* divisor;  ///< Written here, for the gradient. Never 0.
  /// Null, or three sums to add to: the losses, the rows that are right, the rows that count.
  float* loss_and_correct;
  FaultWord* fault;  ///< Hears of a label out of range, whose row then doesn't count.

  void cpu() const;
  void cuda(const Stream& stream) const;
};

struct LossGradient {
  static constexpr const char* name = "loss_gradient";
  Classification batch;
  const float* loss_gradient;
  bool per_row;  ///< Whether there is one of those for each row, or one in all.
  const float* divisor;
  void* score_gradient;

  void cpu() const;
  void cuda(const Stream& stream) const;
};

/// Each row's loss, and its logits' gradient in their place. A row is still in the cache for that, so memory
/// is read once and written once.
struct LossInPlace {
  static constexpr const char* name = "loss_in_place";
  Classification batch;  ///< Of logits, with a stride of 1. It needs no normalizers.
  /// What lies between two rows is neither read nor written. On a GPU, it is a multiple of 16 bytes.
  int64_t row_stride;
  float* each;
  void* gradient;        ///< The batch's scores, or null for the losses alone.
  const float* factors;  ///< The gradient of each row's loss, or null for ones.
  FaultWord* fault;

  void cpu() const;
  void cuda(const Stream& stream) const;
};

}  // namespace wick::kernels
