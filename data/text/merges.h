#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>

namespace wick::data {

/// The rules of byte-pair encoding, each of which joins two neighbouring tokens into one.
class Merges {
 public:
  /// Adds a rule, which ranks after all earlier ones.
  void add(int32_t left, int32_t right, int32_t joined);

  /// Applies the first rule that fits, at its leftmost place, until none fits. The result replaces the start
  /// of the word, and its length is returned.
  size_t apply(std::span<int32_t> word) const;

 private:
  static constexpr int32_t kNoRank = INT32_MAX;
  static constexpr size_t kShortWord = 64;

  struct Rule {
    int32_t rank = kNoRank, joined = 0;
  };

  Rule rule(int32_t left, int32_t right) const;
  size_t apply_by_scanning(std::span<int32_t> word) const;
  size_t apply_by_rank(std::span<int32_t> word) const;

  std::unordered_map<uint64_t, Rule> rules_;
  int32_t count_ = 0;
};

}  // namespace wick::data
