#include <cctype>

#include <wick/apps/tool/report/path_shortener.h>
#include <wick/apps/trainer/support/passwords.h>

namespace wick::tool {

PathShortener::PathShortener(const std::vector<std::string>& named, const trainer::RunRecord& record)
    : directory_(record.directory + "/") {
  for (const std::string& path : named) add_start(path);
  for (const trainer::FlagValue& flag : record.settings) add_start(flag.text());
  for (const std::string& word : record.command)
    add_start(word.starts_with('/') ? word : word.substr(word.rfind('=', word.find('/')) + 1));
}

void PathShortener::add_start(const std::string& path) {
  const std::string start = path.substr(0, path.find_last_not_of('/') + 1);
  if (start.starts_with('/')) starts_.push_back(start);
}

size_t PathShortener::length_to_drop(std::string_view from_path) const {
  for (const std::string& start : starts_) {
    const bool name_goes_on = from_path.size() > start.size() &&
                              std::isalnum(static_cast<unsigned char>(from_path[start.size()])) != 0;
    if (from_path.starts_with(start) && !name_goes_on) return start.rfind('/') + 1;
  }
  if (from_path.starts_with(directory_)) return directory_.size();
  // Only a known path can have spaces, since in a message nothing else says where one ends.
  const std::string_view word = from_path.substr(0, from_path.find(' '));
  const size_t last_letter = word.find_last_not_of('/');
  return last_letter == std::string_view::npos ? 0 : word.rfind('/', last_letter) + 1;
}

std::string PathShortener::operator()(const std::string& text) const {
  constexpr std::string_view before_a_path = " =,([\"'";
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '/' && (at == 0 || before_a_path.find(text[at - 1]) != std::string_view::npos))
      at += length_to_drop(std::string_view(text).substr(at));
    if (at < text.size()) result += text[at];
  }
  return result;
}

trainer::RunRecord PathShortener::operator()(trainer::RunRecord record) const {
  record.command = trainer::without_passwords(record.command);
  for (std::string& word : record.command) word = (*this)(word);
  for (trainer::FlagValue& flag : record.settings)
    flag.value = flag.name == "mirror" ? trainer::without_password(flag.text()) : (*this)(flag.text());
  for (auto& [key, value] : record.tags) value = (*this)(value);
  record.failure = (*this)(record.failure);
  return record;
}

}  // namespace wick::tool
