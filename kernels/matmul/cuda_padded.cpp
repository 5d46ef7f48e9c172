#include <algorithm>
#include <bit>

#include <wick/kernels/loops/packs.h>
#include <wick/kernels/matmul/cuda.h>
#include <wick/kernels/matmul/cuda_lines.h>
#include <wick/kernels/matmul/padded.h>
#include <wick/kernels/runtime/host_device.h>
#include <wick/kernels/runtime/memory.h>

namespace wick::kernels {
namespace {

/// The 16-bit elements in 16 bytes.
constexpr int64_t kPaddedMultiple = 8;

/// A product's batch, rows, columns or depth, and the slice of that which is being worked on.
struct Axis {
  Axis(int64_t given, int64_t multiple) : size(given), padded(round_up(given, multiple)), step(padded) {}

  /// Tiles divide a slice evenly if its size is a power of two.
  void limit_step(int64_t most, int64_t least) {
    if (most < step) step = std::min<int64_t>(step, std::bit_floor<uint64_t>(std::max(most, least)));
  }

  bool is_whole() const { return step == padded; }
  int64_t count() const { return std::min(step, size - first); }
  int64_t padded_count() const { return std::min(step, padded - first); }

  int64_t size, padded, step;
  int64_t first = 0;
};

/// A factor, the result or the bias. `inner` is the axis along which its memory is dense.
class PaddedOperand {
 public:
  PaddedOperand(const void* data, DType dtype, int64_t spacing, const Axis& batch, const Axis& outer,
                const Axis& inner)
      : data_(static_cast<char*>(const_cast<void*>(data))),
        dtype_(dtype),
        spacing_(batch.size == 1 ? 0 : spacing),
        batch_(batch),
        outer_(outer),
        inner_(inner) {}

  /// Whether any slice is copied.
  bool needs_copies() const { return outer_.padded != outer_.size || !has_usable_lines(); }
  /// The elements and the bytes of the largest copy, or 0.
  int64_t copied_elements() const {
    return needs_copies() ? (spacing_ == 0 ? 1 : batch_.step) * outer_.step * inner_.step : 0;
  }
  int64_t copied_bytes() const { return copied_elements() * static_cast<int64_t>(size_of(dtype_)); }

  /// The current slice, dense and padded. A copy gets the slice's values only if it is `read`.
  Lines stage(bool read, const Stream& stream) {
    if (is_used_in_place()) return own();
    if (scratch_.data() == nullptr) scratch_ = Buffer(copied_bytes(), Device::cuda);
    if (read) copy_lines(own(), copy(), stream);
    return copy();
  }

  void write_back(const Stream& stream) const {
    if (!is_used_in_place()) copy_lines(copy(), own(), stream);
  }

 private:
  bool has_usable_lines() const {
    return inner_.step == inner_.size && inner_.padded == inner_.size && aligned(data_) &&
           fills_packs(spacing_, dtype_);
  }
  bool is_used_in_place() const { return outer_.padded_count() == outer_.count() && has_usable_lines(); }
  int64_t matrices() const { return spacing_ == 0 ? 1 : batch_.count(); }

  Lines own() const {
    const int64_t offset = batch_.first * spacing_ + outer_.first * inner_.size + inner_.first;
    return {data_ + offset * static_cast<int64_t>(size_of(dtype_)),
            dtype_,
            matrices(),
            outer_.count(),
            inner_.count(),
            inner_.size,
            spacing_};
  }

  Lines copy() const {
    const int64_t lines = outer_.padded_count();
    const int64_t length = inner_.padded_count();
    return {scratch_.data(), dtype_, matrices(), lines, length, length, spacing_ == 0 ? 0 : lines * length};
  }

  char* data_;
  DType dtype_;
  int64_t spacing_;
  const Axis &batch_, &outer_, &inner_;
  Buffer scratch_;
};

class PaddedProduct {
 public:
  // An axis is padded if some operand is dense along it.
  explicit PaddedProduct(const Matmul& op)
      : op_(op),
        batch_(op.batch, 1),
        rows_(op.rows, op.left.transposed ? kPaddedMultiple : 1),
        columns_(op.columns,
                 op.right.transposed ? 16 / static_cast<int64_t>(size_of(op.result_dtype)) : kPaddedMultiple),
        depth_(op.depth, !op.left.transposed || op.right.transposed ? kPaddedMultiple : 1),
        left_(factor(op.left, rows_, depth_)),
        right_(factor(op.right, depth_, columns_)),
        result_(op.result, op.result_dtype, op.rows * op.columns, batch_, rows_, columns_) {}

  /// The operands refer to the axes.
  PaddedProduct(const PaddedProduct&) = delete;
  PaddedProduct& operator=(const PaddedProduct&) = delete;

  int64_t copied_elements() const {
    return left_.copied_elements() + right_.copied_elements() + result_.copied_elements();
  }

  /// The depth is never cut, so each sum is rounded once.
  void limit_copies(int64_t most_bytes) {
    const auto limit = [&](Axis& axis, const PaddedOperand& operand, int64_t least) {
      if (operand.copied_bytes() > most_bytes)
        axis.limit_step(most_bytes / (operand.copied_bytes() / axis.step), least);
    };
    for (const PaddedOperand* operand : {&left_, &right_, &result_}) limit(batch_, *operand, 1);
    // Cutting an axis can make copies of an operand that needed none, so the order matters.
    limit(columns_, right_, kPaddedMultiple);
    limit(rows_, result_, kPaddedMultiple);
    limit(rows_, left_, kPaddedMultiple);
    if (!rows_.is_whole() || !columns_.is_whole()) batch_.step = 1;
  }

  void run(const Stream& stream) {
    const Axis one(1, 1);
    PaddedOperand bias(op_.bias, op_.result_dtype, 0, one, one, columns_);
    Matmul slice = op_;
    slice.depth = depth_.padded;
    for (batch_.first = 0; batch_.first < batch_.size; batch_.first += batch_.step) {
      slice.batch = batch_.count();
      for (columns_.first = 0; columns_.first < columns_.size; columns_.first += columns_.step) {
        slice.columns = columns_.padded_count();
        stage(right_, slice.right, stream);
        if (op_.bias != nullptr) slice.bias = bias.stage(true, stream).data;
        for (rows_.first = 0; rows_.first < rows_.size; rows_.first += rows_.step) {
          slice.rows = rows_.padded_count();
          stage(left_, slice.left, stream);
          slice.result = result_.stage(op_.accumulate, stream).data;
          multiply_unpadded(slice, stream);
          result_.write_back(stream);
        }
      }
    }
  }

 private:
  PaddedOperand factor(const Factor& given, const Axis& rows, const Axis& columns) const {
    return {given.data,
            op_.dtype,
            given.batch_stride,
            batch_,
            given.transposed ? columns : rows,
            given.transposed ? rows : columns};
  }

  static void stage(PaddedOperand& operand, Factor& factor, const Stream& stream) {
    const Lines staged = operand.stage(true, stream);
    factor.data = staged.data;
    factor.batch_stride = staged.spacing;
  }

  const Matmul& op_;
  Axis batch_, rows_, columns_, depth_;
  PaddedOperand left_, right_, result_;
};

}  // namespace

bool is_worth_padding(const Matmul& op) {
  // A smaller product takes about as long as the copies' launches. A thinner one is bound by memory.
  constexpr double least_terms = 1 << 28;
  constexpr double least_terms_for_each_copied = 32;
  const double terms = static_cast<double>(op.batch * op.rows * op.columns) * static_cast<double>(op.depth);
  if (op.dtype == DType::float32 || terms < least_terms) return false;
  const auto copied = static_cast<double>(PaddedProduct(op).copied_elements());
  return copied > 0 && terms >= least_terms_for_each_copied * copied;
}

void multiply_padded(const Matmul& op, int64_t most_bytes, const Stream& stream) {
  PaddedProduct product(op);
  product.limit_copies(most_bytes);
  product.run(stream);
}

}  // namespace wick::kernels
