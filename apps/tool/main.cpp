#include <fmt/core.h>

#include <exception>
#include <string_view>

#include <wick/apps/tool/commands.h>
#include <wick/apps/trainer/flags.h>
#include <wick/config.h>

namespace {

struct Command {
  std::string_view name, summary;
  void (*run)(const std::vector<std::string>& arguments);
};

constexpr Command kCommands[] = {
    {"runs", "Lists runs, the best first", wick::tool::runs},
};

void dispatch(const std::vector<std::string>& words) {
  if (words.empty()) throw wick::trainer::UsageError("name a command; --help lists them");
  for (const Command& command : kCommands) {
    if (words[0] == command.name) return command.run({words.begin() + 1, words.end()});
  }
  if (words[0] == "--version") return fmt::print("wick {}\n", WICK_VERSION);
  if (words[0] != "--help" && words[0] != "-h") {
    throw wick::trainer::UsageError(
        fmt::format("'{}' isn't one of its commands; --help lists them", words[0]));
  }
  fmt::print("Usage: wick COMMAND [--help]\n\nCommands:\n");
  for (const Command& command : kCommands) fmt::print("  {:10}{}\n", command.name, command.summary);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    dispatch({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "wick: {}\n", error.what());
    return dynamic_cast<const wick::trainer::UsageError*>(&error) != nullptr ? 2 : 1;
  }
}
