#include <utility>

#include <wick/kernels/gather/formulas.h>
#include <wick/kernels/loops/elements.h>

namespace wick::kernels {
namespace {

/// Scatters `length` neighbouring lines side by side. With a Length, the compiler knows their number.
template <class T, int Length = 0>
void scatter_lines(const Scatter& op, const int64_t (&starts)[3], int given_length) {
  const int length = Length > 0 ? Length : given_length;
  T* output = static_cast<T*>(op.output) + starts[Scatter::kOutput];
  T* source = static_cast<T*>(op.source) + starts[Scatter::kSource];
  const int64_t* index = op.index + starts[Scatter::kIndex];
  const int64_t source_step = op.lines.strides[Scatter::kSource][0];
  const int64_t index_step = op.lines.strides[Scatter::kIndex][0];
  const int64_t outputs = op.outputs;
  const int64_t stride = op.output_stride;
  if (op.kind == Scatter::Kind::sum && stride == length) {
    std::fill_n(output, outputs * length, T{});
  } else if (op.kind == Scatter::Kind::sum) {
    for (int64_t place = 0; place < outputs; ++place) std::fill_n(output + place * stride, length, T{});
  }
  const auto visit = [&](int64_t first, int64_t direction, auto put) {
    for (int64_t count = 0, step = first; count < op.size; ++count, step += direction) {
      const int64_t* places = index + step * op.index_stride;
      T* terms = source + step * op.stride;
      if (Length != 1 && index_step == 0 && source_step == 1) {
        if (!is_in_range(*places, outputs, op.fault)) continue;
        T* row = output + *places * stride;
        WICK_INDEPENDENT
        for (int i = 0; i < length; ++i) put(row[i], terms[i]);
        continue;
      }
      for (int i = 0; i < length; ++i) {
        if (const int64_t place = places[i * index_step]; is_in_range(place, outputs, op.fault))
          put(output[place * stride + i], terms[i * source_step]);
      }
    }
  };
  if (op.kind == Scatter::Kind::overwrite) return visit(0, 1, [](T& target, T term) { target = term; });
  if (op.kind == Scatter::Kind::take_back)
    return visit(op.size - 1, -1, [](T& target, T& term) { term = std::exchange(target, T{}); });
  if constexpr (sizeof(T) != 2)
    visit(0, 1, [](T& target, T term) { target = static_cast<T>(target + term); });
}

}  // namespace

void Gather::cpu() const {
  with_type(dtype, [&]<class T>() {
    for_each_run(indexer, [op = *this](int64_t row, int64_t place, int length) {
      gather_run<T>(
          op, [&](int operand) { return op.indexer.offset(operand, row, place, op.indexer.sizes); }, length);
    });
  });
}

// Lines never meet in the output, so a thread goes through its own in order, and nothing needs sorting.
void Scatter::cpu() const {
  with_type(dtype, [&]<class T>() {
    parallel_for(lines.count, size + (kind == Kind::sum ? outputs / 4 : 0), [op = *this](Share share) {
      for_each_run(op.lines.sizes[0], share, [&](int64_t row, int64_t place, int length) {
        int64_t starts[3];
        for (int operand = 0; operand < 3; ++operand)
          starts[operand] = op.lines.offset(operand, row, place, op.lines.sizes);
        if (length > 1 && op.lines.strides[kOutput][0] == 1) return scatter_lines<T>(op, starts, length);
        for (int line = 0; line < length; ++line) {
          scatter_lines<T, 1>(op, starts, 1);
          for (int operand = 0; operand < 3; ++operand) starts[operand] += op.lines.strides[operand][0];
        }
      });
    });
  });
}

}  // namespace wick::kernels
