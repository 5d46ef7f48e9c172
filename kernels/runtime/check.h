#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <wick/kernels/runtime/device.h>
#include <wick/kernels/runtime/dtype.h>
#include <wick/kernels/runtime/error.h>

namespace wick {

/// Formats sizes as "[64, 3, 32, 32]".
std::string to_string(const std::vector<int64_t>& sizes);

namespace detail {

template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (requires { wick::to_string(value); } && !std::is_arithmetic_v<T>) {
    return wick::to_string(value);
  } else {
    return (value);
  }
}

template <class... Args>
std::string format_message(fmt::string_view format, const Args&... args) {
  return fmt::vformat(format, fmt::make_format_args(args...));
}

}  // namespace detail

/// Throws an Error with a message in fmt's syntax. Shapes, dtypes and devices print as they are.
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(fmt::string_view format, const Args&... args) {
  throw Error(detail::format_message(format, detail::printable(args)...));
}

/// Fails unless the condition holds.
template <class... Args>
void check(bool condition, fmt::string_view format, const Args&... args) {
  if (!condition) fail(format, args...);
}

}  // namespace wick
