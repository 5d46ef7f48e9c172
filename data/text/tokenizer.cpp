#include <utility>

#include <wick/data/formats/unicode.h>
#include <wick/data/text/tokenizer.h>
#include <wick/data/text/tokenizer_file.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

/// utf8proc takes quadratic time to sort the marks on one letter, and no language needs more than a few.
std::string composed_in_linear_time(std::string_view text) {
  constexpr size_t most_bytes = 1024;
  static const TextPattern marks("\\p{M}+");
  marks.split(text, [&](std::string_view part, bool is_marks) {
    check(!is_marks || part.size() <= most_bytes,
          "the text has {} bytes of combining marks in a row, and this tokenizer's limit is {}", part.size(),
          most_bytes);
  });
  return composed(std::string(text));
}

/// The state of one call of encode().
class TextEncoder {
 public:
  explicit TextEncoder(const TokenizerFile& file) : file_(file) {}

  std::vector<int32_t> encode(std::string_view text) && {
    const auto add_token = [&](int32_t id) { ids_.push_back(id); };
    const auto add_normalized = [&](std::string_view normalized) {
      file_.normalized_tokens.split(normalized, [&](std::string_view part) { divide(part, 0); }, add_token);
    };
    const auto add_stretch = [&](std::string_view stretch) {
      if (!file_.composes) return add_normalized(stretch);
      add_normalized(composed_in_linear_time(stretch));
    };
    file_.verbatim_tokens.split(text, add_stretch, add_token);
    return std::move(ids_);
  }

 private:
  static constexpr size_t kMostKnownWords = 1 << 17, kLongestKnownWord = 64;

  void divide(std::string_view text, size_t step) {
    if (step == file_.divisions.size()) return add_word(text);
    const TokenizerFile::Division& division = file_.divisions[step];
    if (division.adds_space && !text.starts_with(' ')) return divide(' ' + std::string(text), step);
    if (!division.pattern) return divide(text, step + 1);
    division.pattern->split(text, [this, step](std::string_view part, bool) { divide(part, step + 1); });
  }

  void add_word(std::string_view word) {
    if (const auto known = known_words_.find(word); known != known_words_.end()) {
      for (size_t at = known->second.first; at < known->second.second; ++at) ids_.push_back(ids_[at]);
      return;
    }
    if (file_.takes_whole_words) {
      const auto whole = file_.vocabulary.find(word);
      if (whole != file_.vocabulary.end()) return ids_.push_back(whole->second);
    }
    const size_t begin = ids_.size();
    for (const uint8_t byte : word) {
      check(file_.byte_ids[byte] >= 0,
            "the text has the byte 0x{:02x}, for which this tokenizer has no token", byte);
      ids_.push_back(file_.byte_ids[byte]);
    }
    ids_.resize(begin + file_.merges.apply(std::span(ids_).subspan(begin)));
    if (word.size() > kLongestKnownWord) return;
    if (known_words_.size() == kMostKnownWords) known_words_.clear();
    known_words_.emplace(word, std::pair(begin, ids_.size()));
  }

  const TokenizerFile& file_;
  std::vector<int32_t> ids_;
  /// Most words have occurred before. This has the range of `ids_` that each became.
  TextMap<std::pair<size_t, size_t>> known_words_;
};

}  // namespace

Tokenizer::Tokenizer(const std::filesystem::path& tokenizer_json)
    : file_(std::make_shared<TokenizerFile>(read_tokenizer_file(tokenizer_json))) {}

std::vector<int32_t> Tokenizer::encode(std::string_view text) const {
  check_utf8(text);
  return TextEncoder(*file_).encode(text);
}

std::string Tokenizer::decode(std::span<const int32_t> ids) const {
  std::string text;
  for (const int32_t id : ids) {
    check(id >= 0 && id < size() && !file_->tokens[id].empty(),
          "decode: no token has the id {}; the tokenizer's ids are below {}", id, size());
    text += file_->tokens[id];
  }
  return text;
}

int64_t Tokenizer::size() const { return std::ssize(file_->tokens); }

std::optional<int32_t> Tokenizer::find(std::string_view token) const {
  for (const TextMap<int32_t>* ids : {&file_->added_ids, &file_->vocabulary}) {
    if (const auto found = ids->find(token); found != ids->end()) return found->second;
  }
  return {};
}

}  // namespace wick::data
