#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace wick::data {

struct TokenizerFile;

/// A tokenizer with byte-level byte-pair encoding, as GPT-2, RoBERTa, Pythia and SmolLM have. It gives the
/// ids that transformers gives with `add_special_tokens=False`. Copies share their tables, and threads may
/// share one.
///
/// The installed PCRE2 decides what a letter or a digit is. So a word may be divided otherwise at a
/// character that is newer than that library's Unicode, though it still decodes to the same text.
class Tokenizer {
 public:
  /// Reads a tokenizer.json of up to 64 MiB. Any other kind of tokenizer, and any setting that would give
  /// other ids than transformers', is refused by name.
  explicit Tokenizer(const std::filesystem::path& tokenizer_json);

  /// Takes time in proportion to the text's length, however long its words are. An added token that the text
  /// spells out, such as `<|endoftext|>`, gets its own id. Throws if the text isn't UTF-8, or has a byte that
  /// the vocabulary lacks, which transformers would drop.
  std::vector<int32_t> encode(std::string_view text) const;

  /// Joins the tokens' bytes. A token may be a part of a character, so the result need not be whole UTF-8.
  /// Throws for an id that no token has.
  std::string decode(std::span<const int32_t> ids) const;

  /// One more than the largest id, added tokens included.
  int64_t size() const;

  /// The id of the token with these bytes, such as " the" or "<|endoftext|>".
  std::optional<int32_t> find(std::string_view token) const;

 private:
  std::shared_ptr<const TokenizerFile> file_;
};

}  // namespace wick::data
