#pragma once

// The subcommands of `wick`. Each takes the arguments after its name, and throws when it fails.

#include <string>
#include <vector>

namespace wick::tool {

void runs(const std::vector<std::string>& arguments);

}  // namespace wick::tool
