#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include <wick/data/formats/input_file.h>
#include <wick/data/formats/text_file.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {

void read_text_in_pieces(const std::string& path, const std::function<void(std::string_view)>& take) {
  constexpr int64_t piece_bytes = 1 << 16;
  InputFile file(path);
  const std::string start = file.first_bytes();
  const std::unique_ptr<void, int (*)(iconv_t)> converter(
      iconv_open("UTF-8",
                 start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff") ? "UTF-16" : "UTF-8"),
      iconv_close);
  std::string bytes;  // A piece may end inside a character, which then stays here.
  int64_t line = 1;
  bool after_return = false;
  for (bool is_first = true, is_last = false; !is_last; is_first = false) {
    const size_t kept = bytes.size();
    bytes.resize(kept + piece_bytes);
    bytes.resize(kept + file.read_some(bytes.data() + kept, piece_bytes));
    is_last = bytes.size() == kept;
    std::string text(bytes.size() * 3 / 2, '\0');
    char *in = bytes.data(), *out = text.data();
    size_t left = bytes.size(), room = text.size();
    iconv(converter.get(), &in, &left, &out, &room);
    const bool is_stuck = left > 0 && (errno != EINVAL || is_last);
    bytes.erase(0, bytes.size() - left);
    text.resize(std::min(text.size() - room, text.find('\0')));
    line += std::ranges::count(text, '\n');
    if (is_stuck || text.data() + text.size() != out)
      file.reject("text in UTF-8", fmt::format("line {} has other bytes; save it as UTF-8", line));

    std::string lines;
    for (size_t at = is_first && text.starts_with("\xef\xbb\xbf") ? 3 : 0; at < text.size(); ++at) {
      if (!after_return || text[at] != '\n') lines += text[at] == '\r' ? '\n' : text[at];
      after_return = text[at] == '\r';
    }
    take(lines);
  }
}

std::string read_text(const std::string& path) {
  check(InputFile(path).size() <= kMaxTextBytes, "{} is past the limit of {} bytes for a text", path,
        kMaxTextBytes);
  std::string text;
  read_text_in_pieces(path, [&](std::string_view piece) { text += piece; });
  return text;
}

std::string trimmed(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\n", "\xc2\xa0"}) {  // The last is the no-break space.
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return std::string(text);
}

std::string lowered(std::string text) {
  for (char& letter : text)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return text;
}

}  // namespace wick::data
