#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include <wick/tests/support/compare.h>
#include <wick/tests/support/input.h>
#include <wick/tests/support/seeded.h>

namespace wick::test {

Input Input::between(double lowest, double highest) const {
  return {shape, memory, role, lowest, highest, dtype, first};
}

Input Input::starting_with(std::vector<double> values) const {
  return {shape, memory, role, low, high, dtype, std::move(values)};
}

Input Input::as(DType fixed) const { return {shape, memory, role, low, high, fixed, first}; }
Input Input::constant() const { return {shape, memory, Role::constant, low, high, dtype, first}; }
Input Input::changed() const { return {shape, memory, Role::changed, low, high, dtype, first}; }

std::vector<double> Input::values(uint32_t seed, Draw draw) const {
  std::vector<double> result = seeded_values(element_count(shape), seed, low, high);
  for (double& value : result) {
    const double sixteenths = std::floor(value * 16 + 0.5);
    if (dtype && !is_floating(*dtype)) {
      value = std::floor(value);
    } else if (draw == Draw::coarse) {
      value = sixteenths / 16;
    } else if (draw != Draw::fine) {
      value = draw == Draw::whole ? sixteenths : std::abs(sixteenths);
    }
  }
  for (size_t i = 0; i < first.size(); ++i) result.at(i) = first[i];
  return result;
}

std::string Input::python() const {
  if (role == Role::absent) return "None";
  constexpr std::array roles{"", "variable", "constant", "changed"};
  return fmt::format("Input({}, '{}', {}, {}, {}, whole={:d})", python_list(shape),
                     roles.at(static_cast<size_t>(role)), low, high, python_list(first),
                     dtype && !is_floating(*dtype));
}

Placed::Placed(const std::vector<double>& values, const Shape& shape, Memory memory,
               const TensorOptions& options)
    : filler_(is_floating(options.dtype) ? kNaN : 201) {
  // The dimensions, from the one that varies slowest.
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (memory == Memory::transposed) std::ranges::reverse(order);
  if (shape.size() == 4 && (memory == Memory::channels_last || memory == Memory::unaligned)) {
    order = {0, 2, 3, 1};
  }
  Shape stored;
  std::vector<int> back(order.size());
  for (const int dim : order) {
    back[dim] = static_cast<int>(stored.size());
    stored.push_back(shape[dim]);
  }

  const int64_t start = memory == Memory::unaligned ? 1 : 0;
  const int64_t step = memory == Memory::strided ? 2 : 1;
  const int64_t end = start + step * element_count(shape);
  buffer_ = Tensor::full({end + start}, filler_, options);
  tensor_ = buffer_.slice(0, start, end, step).view(stored).permute(back).detach();
  tensor_.copy_(Tensor::from(values, shape, options));
}

bool Placed::surroundings_kept() const {
  tensor_.detach().fill_(filler_);
  return static_cast<bool>(equal(buffer_, std::vector<double>(buffer_.numel(), filler_)));
}

const char* to_string(Memory memory) {
  constexpr std::array names{"contiguous", "channels-last", "unaligned", "strided", "transposed"};
  return names.at(static_cast<size_t>(memory));
}

std::string python_list(const std::vector<double>& numbers) {
  std::string list;
  for (const double number : numbers) {
    list += list.empty() ? "" : ", ";
    list += number == 0 && std::signbit(number) ? "-0.0" : fmt::format("{}", number);
  }
  return "[" + list + "]";
}

}  // namespace wick::test
