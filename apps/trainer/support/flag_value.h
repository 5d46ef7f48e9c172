#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include <wick/apps/trainer/flags.h>

namespace wick::trainer {

/// Throws a UsageError unless the condition holds.
inline void require(bool condition, const std::string& message) {
  if (!condition) throw UsageError(message);
}

inline std::string first_name(const Flag& flag) { return flag.names.substr(0, flag.names.find(',')); }

/// What a flag's variable held.
struct FlagValue {
  std::string name;  ///< The flag's first, without its dashes.
  std::variant<bool, int64_t, double, std::string, std::vector<int64_t>, std::vector<double>,
               std::vector<std::string>>
      value;
  Scope scope;
  bool given = true;  ///< False for an empty text or list, and for a number out of the flag's range.

  std::string text() const;
};

}  // namespace wick::trainer
