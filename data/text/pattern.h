#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>

#include <wick/kernels/runtime/lazy_library.h>

namespace wick {
extern const LazyLibrary kPcre2Library;
}  // namespace wick

namespace wick::data {

/// A regular expression over UTF-8, in PCRE2's syntax.
class TextPattern {
 public:
  /// `\s` is Unicode's white space. Throws if the expression isn't valid.
  explicit TextPattern(std::string_view expression);

  /// Divides a text into the matches and the stretches between them, and visits each in order. No part is
  /// empty. The text must be UTF-8.
  void split(std::string_view text,
             const std::function<void(std::string_view part, bool is_match)>& visit) const;

 private:
  std::shared_ptr<void> code_;
};

/// Throws, naming the line, unless the text is UTF-8.
void check_utf8(std::string_view text);

}  // namespace wick::data
