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
    // Numbers and constants are spread out once. Short programs have room for longer runs, which cost less.
    int arrays = program_.slots;
    for (int input = 0; input < program_.inputs; ++input) arrays += has_memory(input) ? 0 : 1;
    for (int step = 0; step < program_.length; ++step)
      arrays += program_.code[step].op == Op::constant ? 1 : 0;
    longest_ =
        kRunLength * std::clamp(kBytesInL1 / arrays / static_cast<int>(kRunLength * sizeof(Number)), 1, 4);
    step_bytes_ =
        static_cast<int>(round_up(ceil_div(longest_ * sizeof(Number), program_.length), kLineBytes));
    Number* next = buffer(program_.slots);
    const auto spread = [&](Number number) {
      std::fill_n(next, std::min<int64_t>(longest_, op.indexer.sizes[0]), number);
      return std::exchange(next, next + longest_);
    };
    for (int input = 0; input < program_.inputs; ++input) {
      if (!has_memory(input))
        numbers_[input] = spread(number_of<Number>(op.operands[program_.outputs + input]));
    }
    for (const Instruction& step : std::span(program_.code, program_.length)) {
      if (step.op == Op::constant)
        constants_[step.arguments[0]] = spread(static_cast<Number>(program_.constants[step.arguments[0]]));
    }
  }

  int longest_run() const { return longest_; }

  void run(int64_t row, int64_t place, int length) {
    if (row != row_) move_to(row);
    place_ = place;
    length_ = length;
    streams_ = 0;
    for (int input = 0; input < program_.inputs; ++input) read(input);
    // A lone result is written where it belongs.
    Number* direct = nullptr;
    if (program_.outputs == 1 && op_.indexer.strides[0][0] == 1) {
      with_elements(0, [&]<class T>(T* elements) {
        if constexpr (std::is_same_v<T, Number>) direct = elements;
      });
    }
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
    for (int output = 0; direct == nullptr && output < program_.outputs; ++output) write(output);
  }

 private:
  static constexpr int kBytesInL1 = 20 * 1024;
  static constexpr int kBytesAhead = 8192;
  static constexpr int kMostArrays = Program::kMaxSlots + Program::kMaxOperands + Program::kMaxConstants;

  bool has_memory(int input) const { return op_.operands[program_.outputs + input].data != nullptr; }
  Number* buffer(int slot) { return memory_ + int64_t{slot} * longest_; }

  /// The next row along the second dimension takes no division.
  void move_to(int64_t row) {
    const auto& indexer = op_.indexer;
    const bool is_next = row == row_ + 1 && row < wraps_at_;
    for (int operand = 0; operand < program_.outputs + program_.inputs; ++operand) {
      starts_[operand] = is_next ? starts_[operand] + indexer.strides[operand][1]
                                 : indexer.offset(operand, row, 0, indexer.sizes);
    }
    if (!is_next && indexer.dims > 1) wraps_at_ = round_up(row + 1, indexer.sizes[1]);
    row_ = row;
  }

  void read(int input) {
    const int operand = program_.outputs + input;
    if (!has_memory(input)) return void(values_[input] = numbers_[input]);
    const int64_t stride = op_.indexer.strides[operand][0];
    auto repeated = Number();
    values_[input] = buffer(input);
    with_elements(operand, [&]<class T>(const T* elements) {
      if constexpr (std::is_same_v<T, Number>) {
        if (stride == 1) return void(values_[input] = elements);  // It is read where it lies.
      }
      if (stride == 0) return void(repeated = convert<Number>(*elements));
      copy_run(buffer(input), 1, elements, stride, length_);
    });
    if (stride == 0) std::fill_n(buffer(input), length_, repeated);
  }

  /// Each instruction asks for a part of a later run, so that memory is busy while they compute.
  void prefetch_later_run(int step) const {
    const int bytes = longest_ * static_cast<int>(sizeof(Number));
    if (length_ < longest_) return;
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

  void write(int output) {
    with_elements(output, [&](auto* elements) {
      copy_run(elements, op_.indexer.strides[output][0], values_[program_.results[output]], 1, length_);
    });
  }

  /// Calls `body(pointer)` with the first of an operand's elements in this run.
  template <class Body>
  void with_elements(int operand, Body body) {
    const int64_t offset = starts_[operand] + place_ * op_.indexer.strides[operand][0];
    with_type(op_.operands[operand].dtype, [&]<class T>() {
      T* elements = static_cast<T*>(op_.operands[operand].data) + offset;
      if (std::is_same_v<T, Number> && op_.indexer.strides[operand][0] == 1)
        stream_starts_[streams_++] = elements;
      if constexpr (std::is_floating_point_v<Number> ||
                    (std::is_integral_v<T> && sizeof(T) <= sizeof(Number)))
        body(elements);
    });
  }

  alignas(64) Number memory_[kMostArrays * kRunLength];
  const Number* numbers_[Program::kMaxOperands];  ///< The inputs that have no memory.
  const Number* constants_[Program::kMaxConstants];
  const Number* values_[Program::kMaxSlots];
  const void* stream_starts_[Program::kMaxOperands];  ///< Of this run's dense operands.
  const Map& op_;
  const Program& program_;
  int64_t starts_[Program::kMaxOperands];  ///< Of this row.
  int64_t row_ = -1, wraps_at_ = 0, place_ = 0;
  int longest_ = 0, step_bytes_ = 0, length_ = 0, streams_ = 0;
};

template <class Number>
void run_program(const Map& op) {
  parallel_for(op.indexer.count, 1 + op.program.length / 3, [&op](Share share) {
    Slots<Number> slots(op);
    for_each_run(
        op.indexer.sizes[0], share,
        [&](int64_t row, int64_t place, int length) { slots.run(row, place, length); }, slots.longest_run());
  });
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

/// Whether it only fills one row of floats with a number.
bool is_fill(const Map& op) {
  const Program& program = op.program;
  return program.length == 1 && program.outputs == 1 && program.code[0].op == Op::copy &&
         op.operands[1].data == nullptr && op.operands[0].dtype == DType::float32 && op.indexer.dims == 1 &&
         op.indexer.strides[0][0] == 1;
}

}  // namespace

void Map::cpu() const {
  if (is_fill(*this)) {
    return parallel_for(indexer.count, 1,
                        [to = static_cast<float*>(operands[0].data), number = operands[1].real](Share share) {
                          std::fill(to + share.begin, to + share.end, number);
                        });
  }
  if (!integer) return run_program<float>(*this);
  stays_boolean(*this) ? run_program<uint8_t>(*this) : run_program<int64_t>(*this);
}

}  // namespace wick::kernels
