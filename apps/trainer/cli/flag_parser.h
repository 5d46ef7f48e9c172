#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <wick/apps/trainer/support/flag_value.h>

namespace wick::trainer {

std::vector<Flag> join_flags(const std::vector<std::vector<Flag>>& groups);

struct ParsedFlags {
  std::optional<std::string> help;  ///< The text to print, if --help was given.
  std::vector<std::string> notes;   ///< One for each ignored flag.
  /// By their first names, the flags that were given, with the values of each time.
  std::map<std::string, std::vector<std::vector<std::string>>> given;
};

/// Sets the flags' variables from the arguments, or throws a UsageError. In a flag's name, `_` counts as `-`.
/// Unless it `assigns`, it only finds out which were given.
ParsedFlags parse_flags(const std::string& program, const std::string& description,
                        const std::vector<Flag>& flags, std::vector<std::string> arguments,
                        bool assigns = true);

/// Throws a UsageError if a variable that a program has set is beyond its flag's limits. `defaults` are the
/// same flags with untouched variables, whose values pass since they may stand for "not given".
void check_values(const std::vector<Flag>& flags, const std::vector<Flag>& defaults);

/// The present values of all flags that have a variable, Tags aside. They are printed and stored, so
/// --mirror's lacks its password.
std::vector<FlagValue> values_of(const std::vector<Flag>& flags);

}  // namespace wick::trainer
