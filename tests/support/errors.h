#pragma once

#include <functional>
#include <initializer_list>
#include <string>

#include <wick/tests/support/catch.h>
#include <wick/tests/support/compare.h>

namespace wick::test {

/// Whether the action throws an Error whose message holds each of the texts.
inline Verdict fails(const std::function<void()>& action, std::initializer_list<const char*> texts) {
  try {
    action();
  } catch (const Error& error) {
    const std::string message = error.what();
    for (const char* text : texts) {
      if (message.find(text) == std::string::npos) return {"no \"" + std::string(text) + "\" in: " + message};
    }
    return {};
  }
  return {"nothing was thrown"};
}

}  // namespace wick::test

/// Checks that an expression throws an Error whose message holds each of the texts.
#define CHECK_ERROR(expression, ...)                                                               \
  do {                                                                                             \
    const auto named = ::wick::test::fails([&] { static_cast<void>(expression); }, {__VA_ARGS__}); \
    CHECK(named);                                                                                  \
  } while (false)
