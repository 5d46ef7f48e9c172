#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace wick::data {

constexpr int64_t kMaxTextBytes = 128 << 20;

/// Reads a file of UTF-8, or of UTF-16 with a byte-order mark. The result is UTF-8 without a mark, and its
/// lines end in "\n".
std::string read_text(const std::string& path);

/// The same for a file of any size, which `take` gets in pieces of whole characters.
void read_text_in_pieces(const std::string& path, const std::function<void(std::string_view)>& take);

/// Without the white space at both ends.
std::string trimmed(std::string_view text);

/// With ASCII's capital letters made small.
std::string lowered(std::string text);

}  // namespace wick::data
