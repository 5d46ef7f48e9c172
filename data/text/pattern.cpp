#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>

#include <wick/data/text/pattern.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

WICK_LAZY(kPcre2Library, pcre2_compile_8);
WICK_LAZY(kPcre2Library, pcre2_jit_compile_8);
WICK_LAZY(kPcre2Library, pcre2_code_free_8);
WICK_LAZY(kPcre2Library, pcre2_match_8);
WICK_LAZY(kPcre2Library, pcre2_match_data_create_8);
WICK_LAZY(kPcre2Library, pcre2_match_data_free_8);
WICK_LAZY(kPcre2Library, pcre2_match_context_create_8);
WICK_LAZY(kPcre2Library, pcre2_match_context_free_8);
WICK_LAZY(kPcre2Library, pcre2_set_match_limit_8);
WICK_LAZY(kPcre2Library, pcre2_get_ovector_pointer_8);
WICK_LAZY(kPcre2Library, pcre2_get_startchar_8);
WICK_LAZY(kPcre2Library, pcre2_get_error_message_8);

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string pcre2_message(int error) {
  std::array<char, 256> text{};
  pcre2_get_error_message_8(error, reinterpret_cast<PCRE2_UCHAR*>(text.data()), text.size());
  return text.data();
}

/// PCRE2's own `\s` also matches U+180E, which Unicode no longer counts as white space.
std::string with_unicode_spaces(std::string_view expression) {
  std::string result;
  for (size_t at = 0; at < expression.size();) {
    const std::string_view item = expression.substr(at, expression[at] == '\\' ? 2 : 1);
    result += item == "\\s" ? "\\p{White_Space}" : item == "\\S" ? "\\P{White_Space}" : item;
    at += item.size();
  }
  return result;
}

std::shared_ptr<void> compile_pattern(std::string_view expression) {
  const std::string source = with_unicode_spaces(expression);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile_8(code_units(source), source.size(), PCRE2_UTF | PCRE2_UCP, &error, &offset, nullptr);
  if (code == nullptr) fail("the pattern {:.200} isn't valid: {}", expression, pcre2_message(error));
  pcre2_jit_compile_8(code, PCRE2_JIT_COMPLETE);  // Where this fails, PCRE2 interprets the pattern.
  return {code, [](pcre2_code* owned) { pcre2_code_free_8(owned); }};
}

/// The memory of the searches in one text.
class TextSearch {
 public:
  explicit TextSearch(std::string_view text) : text_(text) {
    // The usual limit stops patterns that backtrack without end, but would also refuse a very long word.
    pcre2_set_match_limit_8(context_.get(), std::min<uint64_t>(10'000'000 + 16 * text.size(), UINT32_MAX));
  }

  int find(const void* code, size_t from, uint32_t options) {
    return pcre2_match_8(static_cast<const pcre2_code*>(code), code_units(text_), text_.size(), from, options,
                         match_.get(), context_.get());
  }

  size_t begin() const { return bounds_[0]; }
  size_t end() const { return bounds_[1]; }
  size_t invalid_byte() const { return pcre2_get_startchar_8(match_.get()); }

 private:
  std::string_view text_;
  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match_{pcre2_match_data_create_8(1, nullptr),
                                                                        pcre2_match_data_free_8};
  std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> context_{
      pcre2_match_context_create_8(nullptr), pcre2_match_context_free_8};
  const PCRE2_SIZE* bounds_ = pcre2_get_ovector_pointer_8(match_.get());
};

}  // namespace

TextPattern::TextPattern(std::string_view expression) : code_(compile_pattern(expression)) {}

void TextPattern::split(std::string_view text,
                        const std::function<void(std::string_view, bool)>& visit) const {
  TextSearch search(text);
  size_t done = 0;
  while (done < text.size()) {
    const int found = search.find(code_.get(), done, PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY_ATSTART);
    if (found == PCRE2_ERROR_NOMATCH) return visit(text.substr(done), false);
    if (found < 0) fail("the tokenizer's pattern can't divide this text: {}", pcre2_message(found));
    if (search.begin() > done) visit(text.substr(done, search.begin() - done), false);
    if (search.end() > search.begin())
      visit(text.substr(search.begin(), search.end() - search.begin()), true);
    done = search.end();
  }
}

void check_utf8(std::string_view text) {
  static const std::shared_ptr<void> anything = compile_pattern("");
  TextSearch search(text);
  if (text.empty() || search.find(anything.get(), 0, 0) >= 0) return;
  const size_t at = search.invalid_byte();
  fail("the text isn't UTF-8: its line {} has the byte 0x{:02x}; save it as UTF-8",
       1 + std::ranges::count(text.substr(0, at), '\n'), static_cast<uint8_t>(text[at]));
}

}  // namespace wick::data
