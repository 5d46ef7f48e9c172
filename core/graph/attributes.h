// An operation's attributes, in the form in which graphs print, compare and change them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include <wick/core/tensor.h>

namespace wick {

/// It points into the operation that it was made from.
class Attributes {
 public:
  // A number that may depend on a tensor's size is listed as one of these three, so that a graph can work it
  // out anew for other sizes.
  Attributes& operator()(const char* name, int64_t& number);
  Attributes& operator()(const char* name, double& number);
  Attributes& operator()(const char* name, Shape& numbers);

  Attributes& operator()(const char* name, Device& device);
  Attributes& operator()(const char* name, DType dtype) { return text(name, to_string(dtype)); }
  Attributes& operator()(const char* name, int number) { return text(name, std::to_string(number)); }
  Attributes& operator()(const char* name, bool flag) { return flag ? text(name, "true") : *this; }
  Attributes& operator()(const char* name, const std::vector<int>& numbers);
  Attributes& text(const char* name, std::string words);
  /// Something that tells operations apart, but isn't worth printing.
  Attributes& identity(uint64_t hash);

  /// One attribute: its words, or else the indices of its numbers.
  struct Found {
    std::string words;
    std::vector<size_t> numbers;
  };
  /// A flag that is off isn't found.
  std::optional<Found> find(std::string_view name) const;

  size_t count_numbers() const { return numbers_.size(); }
  long double number(size_t index) const;
  void set_number(size_t index, long double value) const;
  void replace_device(Device from, Device to) const;

  /// All but the numbers' values.
  std::string structure() const;
  /// Such as "dim=1, shape=[2, 3]". A word that is given for a number is printed in its place.
  std::string print(const std::vector<std::string>& words = {}) const;

 private:
  struct Entry {
    const char* name;
    std::string words;    ///< If it is empty, the entry has the next numbers.
    int numbers_in_list;  ///< Or -1 for a single one.
  };

  std::vector<Entry> entries_;
  std::vector<std::variant<int64_t*, double*>> numbers_;
  std::vector<Device*> devices_;
  uint64_t identity_ = 0;
};

}  // namespace wick
