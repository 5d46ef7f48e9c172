#pragma once

// An address may carry a user's name and password, which no file and no message may repeat.

#include <string>
#include <vector>

namespace wick::trainer {

/// An address without its user and password. It needn't have a scheme, or be valid.
std::string without_password(std::string address);

/// The same for each word of a message that is an address with a scheme.
std::string without_passwords(const std::string& message);

/// The same for a command line's --mirror.
std::vector<std::string> without_passwords(std::vector<std::string> command);

}  // namespace wick::trainer
