#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <wick/data/text/added_tokens.h>
#include <wick/data/text/merges.h>
#include <wick/data/text/pattern.h>

namespace wick::data {

struct TextHash {
  using is_transparent = void;  // NOLINT(readability-identifier-naming): the standard names it.
  size_t operator()(std::string_view text) const { return std::hash<std::string_view>()(text); }
};

/// A hash table in which a string_view can be looked up without a copy.
template <class Value>
using TextMap = std::unordered_map<std::string, Value, TextHash, std::equal_to<>>;

/// What a tokenizer.json holds, in the order in which encoding uses it.
struct TokenizerFile {
  /// One step of dividing a text into words.
  struct Division {
    bool adds_space = false;  ///< Whether a part that doesn't start with a space gets one.
    std::optional<TextPattern> pattern;
  };

  AddedTokens verbatim_tokens;
  bool composes = false;  ///< Whether the rest of the text is brought into Unicode's normal form C.
  AddedTokens normalized_tokens;
  std::vector<Division> divisions;
  bool takes_whole_words = false;       ///< Whether a word that is in the vocabulary skips the merges.
  std::array<int32_t, 256> byte_ids{};  ///< -1 for a byte that the vocabulary lacks.
  Merges merges;

  TextMap<int32_t> vocabulary, added_ids;  ///< By the tokens' bytes.
  std::vector<std::string> tokens;         ///< The bytes of each id, which are empty if no token has it.
};

TokenizerFile read_tokenizer_file(const std::string& path);

}  // namespace wick::data
