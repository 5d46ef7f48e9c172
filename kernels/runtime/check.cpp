#include <fmt/format.h>

#include <wick/kernels/runtime/check.h>

namespace wick {

std::string to_string(const std::vector<int64_t>& sizes) {
  return fmt::format("[{}]", fmt::join(sizes, ", "));
}

}  // namespace wick
