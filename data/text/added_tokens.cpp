#include <wick/data/text/added_tokens.h>
#include <wick/data/text/pattern.h>

namespace wick::data {
namespace {

std::string_view without_spaces(std::string_view text, bool at_start, bool at_end) {
  if (!at_start && !at_end) return text;
  static const TextPattern spaces("\\s+");
  const char *begin = text.data(), *end = begin + text.size();
  spaces.split(text, [&](std::string_view part, bool is_space) {
    if (is_space && at_start && part.data() == begin)
      begin += part.size();
    else if (is_space && at_end && part.data() + part.size() == end)
      end = part.data();
  });
  return {begin, end};
}

}  // namespace

void AddedTokens::add(std::string_view text, Token token) {
  if (text.empty()) return;
  first_bytes_.set(static_cast<uint8_t>(text[0]));
  size_t node = 0;
  for (const char byte : text) {
    node = prefixes_[node].longer.try_emplace(byte, prefixes_.size()).first->second;
    if (node == prefixes_.size()) prefixes_.emplace_back();
  }
  prefixes_[node].token = token;
}

void AddedTokens::split(std::string_view text, const std::function<void(std::string_view)>& visit_text,
                        const std::function<void(int32_t)>& visit_token) const {
  size_t done = 0;
  bool strips_start = false;
  const auto visit_until = [&](size_t end, bool strips_end) {
    const std::string_view stretch = without_spaces(text.substr(done, end - done), strips_start, strips_end);
    if (!stretch.empty()) visit_text(stretch);
  };
  for (size_t at = 0; at < text.size(); ++at) {
    if (!first_bytes_[static_cast<uint8_t>(text[at])]) continue;
    std::optional<Token> longest;
    size_t end = at;
    for (size_t node = 0, next = at; next < text.size();) {
      const auto found = prefixes_[node].longer.find(text[next++]);
      if (found == prefixes_[node].longer.end()) break;
      node = found->second;
      if (!prefixes_[node].token) continue;
      longest = prefixes_[node].token;
      end = next;
    }
    if (!longest) continue;
    visit_until(at, longest->strips_left);
    visit_token(longest->id);
    strips_start = longest->strips_right;
    done = end;
    at = end - 1;
  }
  visit_until(text.size(), false);
}

}  // namespace wick::data
