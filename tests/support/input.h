#pragma once

// The inputs of an operation's cases: their values, and how those lie in memory.

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include <wick/core/tensor.h>

namespace wick::test {

inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

enum class Memory : uint8_t {
  contiguous,
  channels_last,
  unaligned,   ///< Channels-last or contiguous, but starting one element into its buffer.
  strided,     ///< Every other element of its buffer.
  transposed,  ///< The first dimension varies fastest.
};

/// Which numbers fill the inputs.
enum class Draw : uint8_t {
  fine,      ///< Any float32, so that a loss of precision shows.
  coarse,    ///< Sixteenths, which every floating dtype holds exactly. Ties and zeros are common.
  whole,     ///< Those times 16.
  positive,  ///< Their absolute values.
};

enum class Role : uint8_t {
  absent,    ///< An undefined tensor.
  variable,  ///< Requires a gradient.
  constant,
  changed,  ///< The operation writes to it.
};

struct Input {
  Shape shape;
  Memory memory = Memory::contiguous;
  Role role = Role::absent;
  double low = -2, high = 2;
  std::optional<DType> dtype;
  std::vector<double> first;

  Input between(double lowest, double highest) const;
  /// Replaces the first values.
  Input starting_with(std::vector<double> values) const;
  /// Keeps to one dtype, whichever the case runs in. Integers are rounded down from the range.
  Input as(DType fixed) const;
  Input constant() const;
  Input changed() const;

  std::vector<double> values(uint32_t seed, Draw draw) const;
  /// A Python expression, from which operations.py draws the coarse values.
  std::string python() const;
};

inline Input input(Shape shape, Memory memory = Memory::contiguous) {
  return {.shape = std::move(shape), .memory = memory, .role = Role::variable};
}

/// A tensor inside a buffer, whose other elements spoil any result that reads them.
class Placed {
 public:
  Placed(const std::vector<double>& values, const Shape& shape, Memory memory, const TensorOptions& options);

  const Tensor& tensor() const { return tensor_; }
  /// Whether the buffer's other elements are as they were. Overwrites the tensor.
  bool surroundings_kept() const;

 private:
  double filler_;
  Tensor buffer_, tensor_;
};

const char* to_string(Memory memory);

/// Numbers as a Python list.
std::string python_list(const std::vector<double>& numbers);
template <class Number>
std::string python_list(const std::vector<Number>& numbers) {
  return python_list(std::vector<double>(numbers.begin(), numbers.end()));
}

}  // namespace wick::test
