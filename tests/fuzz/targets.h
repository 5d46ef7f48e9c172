#pragma once

#include <string>
#include <vector>

namespace wick::fuzz {

/// One of the parsers that wick has of its own.
struct Target {
  const char* name;
  /// Reads a file of these bytes, as far as a user's program would. It may only return or throw an Error.
  void (*parse)(const std::string& bytes);
  /// Makes good files.
  std::vector<std::string> (*seeds)();
};

const std::vector<Target>& targets();

}  // namespace wick::fuzz
