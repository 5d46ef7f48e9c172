#include <utf8proc.h>

#include <cstdlib>
#include <memory>

#include <wick/data/formats/unicode.h>

namespace wick::data {
namespace {

WICK_LAZY(kUnicodeLibrary, utf8proc_map);

std::string composed_with(const std::string& text, int options) {
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &result,
                   static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | options));
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  return size < 0 ? text : std::string(result, result + size);
}

}  // namespace

std::string composed(const std::string& text) { return composed_with(text, 0); }

std::string case_folded(const std::string& text) {
  return composed_with(text, UTF8PROC_CASEFOLD | UTF8PROC_COMPAT);
}

}  // namespace wick::data
