#include <fmt/core.h>

#include <string>
#include <string_view>

#include <wick/apps/tool/commands.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/config.h>

namespace {

struct Command {
  std::string_view name, summary;
  int (*run)(int argc, const char* const* argv);
};

constexpr Command kCommands[] = {
    {"train", "Trains or fine-tunes a model on a data set or an image folder", wick::tool::train},
    {"data", "Checks an image folder without training on it", wick::tool::check_data},
    {"eval", "Scores a model on a test set, class by class", wick::tool::eval},
    {"predict", "Names pictures' classes or estimates, or writes their masks", wick::tool::predict},
    {"generate", "Goes on with a text, as a language model would", wick::tool::generate},
    {"convert", "Converts weights between safetensors and PyTorch's format", wick::tool::convert},
    {"run", "Runs an ONNX model on named arrays", wick::tool::run},
    {"show", "Lists an ONNX model's inputs, outputs, operators and arithmetic", wick::tool::show},
    {"runs", "Lists runs, the best first", wick::tool::runs},
    {"report", "Writes a page with runs' curves and mistakes", wick::tool::report},
    {"doctor", "Describes this build and its devices, and checks them", wick::tool::doctor},
};

}  // namespace

int main(int argc, char** argv) {
  const std::string word = argc > 1 ? argv[1] : "";
  for (const Command& command : kCommands) {
    if (word == command.name) return command.run(argc, argv);
  }
  if (word == "--version") {
    fmt::print("wick {}\n", WICK_VERSION);
  } else if (word == "--help" || word == "-h") {
    fmt::print("Usage: wick COMMAND [--help]\n\nCommands:\n");
    for (const Command& command : kCommands) fmt::print("  {:10}{}\n", command.name, command.summary);
  } else {
    wick::trainer::print_error(
        "wick",
        (argc > 1 ? "'" + word + "' isn't one of its commands" : "name a command") + "; --help lists them");
    return 2;
  }
  return std::fflush(stdout) == 0 ? 0 : 1;
}
