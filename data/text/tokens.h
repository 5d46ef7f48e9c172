// Long sequences of tokens, for training language models.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <wick/data/dataset.h>
#include <wick/data/text/tokenizer.h>

namespace wick::data {

/// Tokens in a file that is mapped, and so is never held in memory. Copies share the mapping.
class Tokens {
 public:
  /// Maps one of llm.c's shards: 256 int32 with a magic number, a version and a count, and then the tokens as
  /// uint16 or uint32. The file mustn't change meanwhile.
  static Tokens from_shard(const std::string& path);
  /// Encodes a text of any size, as read_text() would give it, into a nameless file in the temporary folder.
  static Tokens from_text(const std::string& path, const Tokenizer& tokenizer);
  /// Whether a file starts as a shard does.
  static bool is_shard(const std::string& path);

  int64_t size() const { return size_; }
  int64_t operator[](int64_t index) const;
  /// Those from `begin` up to `end`, which are clamped. Nothing is copied.
  Tokens slice(int64_t begin, int64_t end = INT64_MAX) const;

  /// The file that they came from.
  const std::string& path() const { return path_; }
  /// It covers all of a text, and a shard's size and both its ends.
  uint32_t checksum() const { return checksum_; }

 private:
  Tokens() = default;

  std::shared_ptr<const char> bytes_;
  int64_t size_ = 0, token_bytes_ = 0;
  std::string path_;
  uint32_t checksum_ = 0;
};

struct TokenWindows {
  int64_t length = 1024;
  int64_t vocabulary = INT64_MAX;  ///< Reading a token that isn't below this is an error.
  /// Keeps each part's last window even if it is short, so that every token but a part's first is predicted
  /// once. Its "next" is filled up with -100, which losses ignore.
  bool keeps_rest = false;
};

/// Cuts each part into windows that follow one another. A sample has a window as "tokens", and each one's
/// successor as "next"; both are int64 [length]. Throws if there is no window.
Dataset token_dataset(const std::vector<Tokens>& parts, const TokenWindows& windows = {});

}  // namespace wick::data
