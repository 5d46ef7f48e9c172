#pragma once

#include <string>

#include <wick/kernels/runtime/lazy_library.h>

namespace wick {
extern const LazyLibrary kUnicodeLibrary;
}  // namespace wick

namespace wick::data {

// Both functions leave a text that isn't UTF-8 as it is.

/// The text in Unicode's normal form C. macOS writes a name's accents as characters of their own.
std::string composed(const std::string& text);

/// The same, and without the difference between capital and small letters, or wide and narrow ones.
std::string case_folded(const std::string& text);

}  // namespace wick::data
