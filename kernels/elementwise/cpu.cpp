#include <array>
#include <span>
#include <utility>

#include <wick/kernels/elementwise/formulas.h>
#include <wick/kernels/loops/elements.h>
#include <wick/kernels/loops/prefetcher.h>

namespace wick::kernels {
namespace {

/// One thread's slots, which hold a run of elements at a time. They stay in L1, so each instruction is one
/// plain vector loop, whatever the operands' strides and dtypes are.
template <class Number>
class Slots {
 public:
  explicit Slots(const Map& op) : op_(op), program_(op.program) {
    // Numbers, constants and repeated rows are spread out once. Short programs have room for longer runs,
    // which cost less.
    int arrays = program_.slots;
    for (int input = 0; input < program_.inputs; ++input) arrays += is_kept(input) ? 1 : 0;
    for (int step = 0; step < program_.length; ++step)
      arrays += program_.code[step].op == Op::constant ? 1 : 0;
    longest_ =
        kRunLength * std::clamp(kBytesInL1 / arrays / static_cast<int>(kRunLength * sizeof(Number)), 1, 4);
    step_bytes_ =
        static_cast<int>(round_up(ceil_div(longest_ * sizeof(Number), program_.length), kLineBytes));
    Number* next = buffer(program_.slots);
    const auto spread = [&](Number number) {
      std::fill_n(next, std::min<int64_t>(longest_, op.indexer.count), number);
      return std::exchange(next, next + longest_);
    };
    for (int input = 0; input < program_.inputs; ++input) {
      if (is_kept(input)) kept_[input] = {spread(number_of<Number>(op.operands[program_.outputs + input]))};
    }
    for (const Instruction& step : std::span(program_.code, program_.length)) {
      if (step.op == Op::constant)
        constants_[step.arguments[0]] = spread(static_cast<Number>(program_.constants[step.arguments[0]]));
    }
  }

  /// A run is a part of one row, or several whole rows that follow each other in the second dimension.
  void run(Share share) {
    const int64_t width = op_.indexer.sizes[0];
    const int64_t most_rows = std::max<int64_t>(longest_ / width, 1);
    place_ = share.begin % width;
    move_to(share.begin / width);
    for (int64_t left = share.end - share.begin; left > 0; left -= length_) {
      const bool joins = most_rows > 1 && place_ == 0 && left > width;
      rows_ = joins ? static_cast<int>(std::min({most_rows, left / width, wraps_at_ - row_})) : 1;
      columns_ = static_cast<int>(std::min({int64_t{longest_}, width - place_, left}));
      length_ = rows_ * columns_;
      compute();
      place_ = place_ + columns_ == width ? 0 : place_ + columns_;
      if (place_ == 0 && left > length_) move_to(row_ + rows_);
    }
  }

 private:
  static constexpr int kBytesInL1 = 20 * 1024;
  static constexpr int kBytesAhead = 8192;
  static constexpr int kMostArrays = Program::kMaxSlots + Program::kMaxOperands + Program::kMaxConstants;

  /// An input's own array, which no instruction overwrites.
  struct Kept {
    Number* values;
    int64_t offset = -1;  ///< Of the operand's first element that is in it.
    int rows = 0, columns = 0;
  };

  bool has_memory(int input) const { return op_.operands[program_.outputs + input].data != nullptr; }
  /// Whether an input is the same in many runs: a number, or what is broadcast along a long row or down short
  /// ones.
  bool is_kept(int input) const {
    const Strides& strides = op_.indexer.strides[program_.outputs + input];
    return !has_memory(input) ||
           strides[op_.indexer.dims > 1 && op_.indexer.sizes[0] < kRunLength ? 1 : 0] == 0;
  }
  Number* buffer(int slot) { return memory_ + int64_t{slot} * longest_; }

  /// A later row along the second dimension takes no division.
  void move_to(int64_t row) {
    const auto& indexer = op_.indexer;
    const bool is_near = row < wraps_at_;
    for (int operand = 0; operand < program_.outputs + program_.inputs; ++operand) {
      starts_[operand] = is_near ? starts_[operand] + (row - row_) * indexer.strides[operand][1]
                                 : indexer.offset(operand, row, 0, indexer.sizes);
    }
    if (!is_near && indexer.dims > 1) wraps_at_ = round_up(row + 1, indexer.sizes[1]);
    row_ = row;
  }

  void compute() {
    streams_ = 0;
    for (int input = 0; input < program_.inputs; ++input) values_[input] = read(input);
    // A lone result is written where it belongs.
    Number* direct = program_.outputs == 1 ? in_place(0) : nullptr;
    for (int step = 0; step < program_.length; ++step) {
      if (program_.length > 1) prefetch_later_run(step);
      const Instruction instruction = program_.code[step];
      const bool is_direct = direct != nullptr && step + 1 == program_.length;
      if (instruction.op == Op::constant && !is_direct) {
        values_[instruction.result] = constants_[instruction.arguments[0]];
      } else {
        execute(instruction, is_direct ? direct : buffer(instruction.result));
      }
    }
    for (int output = 0; direct == nullptr && output < program_.outputs; ++output) {
      for_each_row(output, [&](auto* elements, int first, int length) {
        copy_run(elements, op_.indexer.strides[output][0], values_[program_.results[output]] + first, 1,
                 length);
      });
    }
  }

  int64_t offset_of(int operand) const { return starts_[operand] + place_ * op_.indexer.strides[operand][0]; }

  bool is_dense(int operand) const {
    const Strides& strides = op_.indexer.strides[operand];
    return strides[0] == 1 && (rows_ == 1 || strides[1] == columns_);
  }

  /// An operand's run, if it lies in memory as a slot would hold it.
  Number* in_place(int operand) {
    Number* found = nullptr;
    if (!is_dense(operand)) return found;
    with_type(op_.operands[operand].dtype, [&]<class T>() {
      if constexpr (std::is_same_v<T, Number>) {
        found = static_cast<Number*>(op_.operands[operand].data) + offset_of(operand);
        stream_starts_[streams_++] = found;
      }
    });
    return found;
  }

  const Number* read(int input) {
    const int operand = program_.outputs + input;
    Kept& kept = kept_[input];
    if (!has_memory(input)) return kept.values;
    if (const Number* found = in_place(operand)) return found;
    Number* values = buffer(input);
    if (is_kept(input)) {
      const bool has_them = kept.offset == offset_of(operand) && rows_ <= kept.rows &&
                            (rows_ == 1 ? columns_ <= kept.columns : columns_ == kept.columns);
      if (has_them) return kept.values;
      kept = {kept.values, offset_of(operand), rows_, columns_};
      values = kept.values;
    }
    const int64_t stride = op_.indexer.strides[operand][0];
    for_each_row(operand, [&](const auto* elements, int first, int length) {
      if (stride == 0) return void(std::fill_n(values + first, length, convert<Number>(*elements)));
      copy_run(values + first, 1, elements, stride, length);
    });
    return values;
  }

  /// Each instruction asks for a part of a later run, so that memory is busy while they compute.
  void prefetch_later_run(int step) const {
    const int bytes = longest_ * static_cast<int>(sizeof(Number));
    if (2 * length_ < longest_) return;
    for (int stream = 0; stream < streams_; ++stream) {
      for (int byte = step * step_bytes_; byte < std::min(bytes, (step + 1) * step_bytes_);
           byte += kLineBytes)
        prefetch(stream_starts_[stream], kBytesAhead + byte);
    }
  }

  void execute(Instruction instruction, Number* result) {
    with_function<Number>(program_, instruction, [&]<class Function>(Function function) {
      const Number* arguments[3] = {};
      for (int i = 0; i < kArity<Function>; ++i) arguments[i] = values_[instruction.arguments[i]];
      const int length = length_;
      WICK_INDEPENDENT
#pragma GCC unroll 4
      for (int i = 0; i < length; ++i) result[i] = call_on(function, arguments, i);
    });
    values_[instruction.result] = result;
  }

  /// Calls `body(elements, place in the run, length)` for each of an operand's rows in this run, or once if
  /// they are dense.
  template <class Body>
  void for_each_row(int operand, Body body) {
    const int length = is_dense(operand) ? length_ : columns_;
    with_type(op_.operands[operand].dtype, [&]<class T>() {
      if constexpr (std::is_floating_point_v<Number> ||
                    (std::is_integral_v<T> && sizeof(T) <= sizeof(Number))) {
        T* elements = static_cast<T*>(op_.operands[operand].data) + offset_of(operand);
        for (int row = 0; row * length < length_; ++row)
          body(elements + row * op_.indexer.strides[operand][1], row * length, length);
      }
    });
  }

  alignas(64) Number memory_[kMostArrays * kRunLength];
  Kept kept_[Program::kMaxOperands];
  const Number* constants_[Program::kMaxConstants];
  const Number* values_[Program::kMaxSlots];
  const void* stream_starts_[Program::kMaxOperands];  ///< Of this run's dense operands.
  const Map& op_;
  const Program& program_;
  int64_t starts_[Program::kMaxOperands];  ///< Of this row.
  int64_t row_ = 0, wraps_at_ = 0, place_ = 0;
  int longest_ = 0, step_bytes_ = 0, streams_ = 0;
  int rows_ = 1, columns_ = 0, length_ = 0;  ///< Of this run.
};

template <class Number>
void run_program(const Map& op) {
  if (op.indexer.count == 0) return;
  parallel_for(op.indexer.count, 1 + op.program.length / 3,
               [&op](Share share) { Slots<Number>(op).run(share); });
}

/// Whether every value of an integer program is surely 0 or 1, as in the logic of masks. Then bytes serve.
bool stays_boolean(const Map& op) {
  const Program& program = op.program;
  const auto is_bit = [](const Map::Operand& each) {
    return each.data != nullptr ? each.dtype == DType::boolean : each.whole == 0 || each.whole == 1;
  };
  if (!std::all_of(op.operands, op.operands + program.outputs + program.inputs, is_bit)) return false;
  bool is_one[Program::kMaxSlots] = {};
  return std::all_of(program.code, program.code + program.length, [&](const Instruction& step) {
    const float constant = step.op == Op::constant ? program.constants[step.arguments[0]] : -1;
    const bool stays = constant == 0 || constant == 1 ||
                       (step.op == Op::subtract && is_one[step.arguments[0]]) ||
                       std::ranges::count(std::array{Op::copy, Op::multiply, Op::maximum, Op::minimum,
                                                     Op::equal, Op::less, Op::less_equal, Op::where},
                                          step.op) > 0;
    is_one[step.result] = constant == 1;
    return stays;
  });
}

}  // namespace

void Map::cpu() const {
  if (!integer) return run_program<float>(*this);
  stays_boolean(*this) ? run_program<uint8_t>(*this) : run_program<int64_t>(*this);
}

}  // namespace wick::kernels
