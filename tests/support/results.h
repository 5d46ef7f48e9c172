#pragma once

#include <map>
#include <string>
#include <vector>

namespace wick::test {

/// Named lists of numbers that PyTorch gave. A folder's pytorch_results.py writes them with results.py, as
/// a string literal, so a test program needs neither PyTorch nor the source tree:
///
///     const test::Results kPyTorch{
///     #include <wick/tests/optim/pytorch_results.inc>
///     };
///     CHECK(test::close(weight, kPyTorch["adam"]));
class Results {
 public:
  /// Each line is `name: number number ...`.
  explicit Results(const char* text) noexcept : text_(text) {}

  /// Throws if there is no such name.
  const std::vector<double>& operator[](const std::string& name) const;

 private:
  const char* text_;
  mutable std::map<std::string, std::vector<double>> parsed_;
};

}  // namespace wick::test
