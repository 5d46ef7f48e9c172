#include <algorithm>

#include <wick/apps/trainer/support/passwords.h>

namespace wick::trainer {

// A parser of addresses wouldn't do, since the address that a message repeats is often one that it refuses.
std::string without_password(std::string address) {
  const size_t scheme = address.find("://");
  const size_t host = scheme == std::string::npos ? 0 : scheme + 3;
  const size_t path = std::min(address.find('/', host), address.size());
  // If what follows the last colon is no port, the slash belongs to a password.
  const size_t colon = address.find_last_of(":@]", path);
  const bool password_has_slash = colon != std::string::npos && colon >= host && address[colon] == ':' &&
                                  address.find_first_not_of("0123456789", colon + 1) != path;
  const size_t at = address.rfind('@', password_has_slash ? std::string::npos : path);
  return at == std::string::npos || at < host ? address : address.erase(host, at + 1 - host);
}

std::string without_passwords(const std::string& message) {
  std::string result;
  for (size_t begin = 0, end = 0; begin < message.size(); begin = end) {
    end = std::min(message.find(' ', begin + 1), message.size());
    const std::string word = message.substr(begin, end - begin);
    result += word.find("://") == std::string::npos ? word : without_password(word);
  }
  return result;
}

std::vector<std::string> without_passwords(std::vector<std::string> command) {
  const std::string joined = "--mirror=";
  for (size_t index = 1; index < command.size(); ++index) {
    std::string& word = command[index];
    if (command[index - 1] == "--mirror") word = without_password(word);
    if (word.starts_with(joined)) word = joined + without_password(word.substr(joined.size()));
  }
  return command;
}

}  // namespace wick::trainer
