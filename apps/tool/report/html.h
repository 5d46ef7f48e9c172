#pragma once

#include <fmt/core.h>

#include <string>
#include <type_traits>

namespace wick::tool {

/// Markup. It is made only from a pattern in the source, into which all other text goes escaped, so no name,
/// tag or path can become part of a page's structure.
class Html {
 public:
  Html() = default;

  /// The pattern is fmt's, and each argument is a number, a text or more Html.
  template <size_t Length, class... Arguments>
  explicit Html(const char (&pattern)[Length], const Arguments&... arguments)
      : markup_(fmt::format(fmt::runtime(pattern), safe(arguments)...)) {}

  /// A whole page, which loads nothing and runs nothing.
  static Html page(const std::string& title, const Html& body);

  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }

  const std::string& markup() const { return markup_; }

 private:
  static std::string safe(const std::string& text);
  static const std::string& safe(const Html& html) { return html.markup_; }
  template <class Number>
    requires std::is_arithmetic_v<Number>
  static Number safe(Number number) {
    return number;
  }

  std::string markup_;
};

}  // namespace wick::tool
