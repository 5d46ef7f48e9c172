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
    const auto longest = std::min<int64_t>(kRunLength, op.indexer.sizes[0]);
    for (int input = 0; input < program_.inputs; ++input) {
      const Map::Operand& operand = op.operands[program_.outputs + input];
      if (operand.data == nullptr) std::fill_n(numbers_[input], longest, number_of<Number>(operand));
    }
  }

  void run(int64_t row, int64_t place, int length) {
    row_ = row;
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
      if (program_.length > 1) prefetch_next_run(step);
      const Instruction instruction = program_.code[step];
      execute(instruction,
              direct != nullptr && step + 1 == program_.length ? direct : buffers_[instruction.result]);
    }
    for (int output = 0; direct == nullptr && output < program_.outputs; ++output) write(output);
  }

 private:
  void read(int input) {
    const int operand = program_.outputs + input;
    if (op_.operands[operand].data == nullptr) return void(values_[input] = numbers_[input]);
    const int64_t stride = op_.indexer.strides[operand][0];
    auto repeated = Number();
    values_[input] = buffers_[input];
    with_elements(operand, [&]<class T>(const T* elements) {
      if constexpr (std::is_same_v<T, Number>) {
        if (stride == 1) return void(values_[input] = elements);  // It is read where it lies.
      }
      if (stride == 0) return void(repeated = convert<Number>(*elements));
      copy_run(buffers_[input], 1, elements, stride, length_);
    });
    if (stride == 0) std::fill_n(buffers_[input], length_, repeated);
  }

  /// Each instruction asks for a part of what follows this run, so that memory is busy while they compute.
  void prefetch_next_run(int step) const {
    constexpr int lines = kRunLength * sizeof(Number) / kLineBytes;
    if (length_ < kRunLength) return;
    for (int stream = 0; stream < streams_; ++stream) {
      for (int line = step; line < lines; line += program_.length)
        prefetch(stream_starts_[stream], int64_t{2 * lines + line} * kLineBytes);
    }
  }

  void execute(Instruction instruction, Number* result) {
    with_function<Number>(program_, instruction, [&]<class Function>(Function function) {
      const Number* arguments[3] = {};
      for (int i = 0; i < kArity<Function>; ++i) arguments[i] = values_[instruction.arguments[i]];
      const int length = length_;
#pragma omp simd
      for (int i = 0; i < length; ++i) result[i] = call_on(function, arguments, i);
    });
    values_[instruction.result] = result;
  }

  void write(int output) {
    with_elements(output, [&](auto* elements) {
      copy_run(elements, op_.indexer.strides[output][0], buffers_[program_.results[output]], 1, length_);
    });
  }

  /// Calls `body(pointer)` with the first of an operand's elements in this run.
  template <class Body>
  void with_elements(int operand, Body body) {
    const int64_t offset = op_.indexer.offset(operand, row_, place_, op_.indexer.sizes);
    with_type(op_.operands[operand].dtype, [&]<class T>() {
      T* elements = static_cast<T*>(op_.operands[operand].data) + offset;
      if (std::is_same_v<T, Number> && op_.indexer.strides[operand][0] == 1)
        stream_starts_[streams_++] = elements;
      if constexpr (std::is_floating_point_v<Number> || std::is_integral_v<T>) body(elements);
    });
  }

  alignas(64) Number buffers_[Program::kMaxSlots][kRunLength];
  alignas(64) Number numbers_[Program::kMaxOperands][kRunLength];  ///< The inputs that have no memory.
  const Number* values_[Program::kMaxSlots];
  const void* stream_starts_[Program::kMaxOperands];  ///< Of this run's dense operands.
  const Map& op_;
  const Program& program_;
  int64_t row_ = 0, place_ = 0;
  int length_ = 0, streams_ = 0;
};

template <class Number>
void run_program(const Map& op) {
  parallel_for(op.indexer.count, 1, [&op](Share share) {
    Slots<Number> slots(op);
    for_each_run(op.indexer.sizes[0], share,
                 [&](int64_t row, int64_t place, int length) { slots.run(row, place, length); });
  });
}

}  // namespace

void Map::cpu() const { integer ? run_program<int64_t>(*this) : run_program<float>(*this); }

}  // namespace wick::kernels
