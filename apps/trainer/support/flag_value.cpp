#include <fmt/format.h>
#include <fmt/ranges.h>

#include <type_traits>

#include <wick/apps/trainer/support/flag_value.h>

namespace wick::trainer {

std::string FlagValue::text() const {
  return std::visit(
      []<class T>(const T& held) {
        if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
          return fmt::format("{}", held);
        } else {
          return fmt::format("{}", fmt::join(held, ","));
        }
      },
      value);
}

}  // namespace wick::trainer
