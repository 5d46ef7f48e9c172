#pragma once

#include <string>
#include <vector>

namespace wick::tool {

struct Library {
  std::string name, version, file;
};

/// The shared libraries that this process has loaded, of those that wick may use. Each is asked for its
/// version, since the one that was loaded needn't be the one that wick was built with.
std::vector<Library> loaded_libraries();

}  // namespace wick::tool
