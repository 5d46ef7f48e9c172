#pragma once

#include <bitset>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

namespace wick::data {

/// Tokens such as `<|endoftext|>`, which are looked for in a text before it is divided into words.
class AddedTokens {
 public:
  struct Token {
    int32_t id;
    bool strips_left, strips_right;  ///< Whether it takes in the white space on that side.
  };

  void add(std::string_view text, Token token);

  /// Visits the tokens and the stretches between them in order. Of tokens that overlap, the leftmost wins,
  /// and then the longest.
  void split(std::string_view text, const std::function<void(std::string_view)>& visit_text,
             const std::function<void(int32_t)>& visit_token) const;

 private:
  /// A node of the tree of prefixes. The first is the root.
  struct Prefix {
    std::map<char, size_t> longer;
    std::optional<Token> token;
  };

  std::vector<Prefix> prefixes_{1};
  std::bitset<256> first_bytes_;
};

}  // namespace wick::data
