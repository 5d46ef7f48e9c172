#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include <wick/dist/communicator.h>

namespace wick::dist {

/// One collective, apart from its data. Ranks send each other these, and go on only if they are equal.
struct Call {
  enum class Kind : uint8_t {
    all_reduce,
    reduce_scatter,
    all_gather,
    broadcast,
    barrier,
    close,
    give_up,  ///< Not a collective: the last word of a rank that met an error.
    lost,     ///< Nor is this, which stands for a rank whose connection has ended.
  };

  int64_t number = 0;  ///< From 1, among the communicator's collectives on both devices.
  int64_t count = 0;   ///< One rank's elements.
  int32_t root = 0;
  Kind kind = Kind::barrier;
  DType dtype = DType::uint8;
  Reduction reduction = Reduction::sum;
  std::array<char, 65> label = {};  ///< Ends in a zero.

  bool operator==(const Call&) const = default;

  /// Cuts the text if it is too long.
  void set_label(std::string_view text) { text.copy(label.data(), label.size() - 1); }
  int64_t bytes() const { return count * static_cast<int64_t>(size_of(dtype)); }

  bool reduces() const { return kind == Kind::all_reduce || kind == Kind::reduce_scatter; }

  /// Such as "all-reduce 412 (bucket 1)".
  std::string name() const;
  /// What a rank that made this call is doing, such as "is at broadcast 3 of 10 float32 from rank 0".
  std::string activity() const;
};

}  // namespace wick::dist
