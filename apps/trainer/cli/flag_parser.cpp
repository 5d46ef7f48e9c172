#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <type_traits>

#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/support/passwords.h>

namespace wick::trainer {
namespace {

using Words = std::vector<std::string>;

template <class T>
constexpr bool kIsList = std::is_same_v<T, std::vector<int64_t>> || std::is_same_v<T, std::vector<double>> ||
                         std::is_same_v<T, Words>;

[[noreturn]] void reject(const Flag& flag, const std::string& word, const std::string& expected) {
  throw UsageError(fmt::format("{} takes {}, but got '{}'", first_name(flag), expected, word));
}

/// `word` is how the number was written, and `is_number` whether it could be read.
template <class Number>
void check_number(const Flag& flag, Number number, const std::string& word, bool is_number = true) {
  const auto value = static_cast<double>(number);
  const double min = flag.options.min;
  const double max = flag.options.max;
  if (is_number && value >= min && value <= max) return;
  const char* kind = std::is_integral_v<Number> ? "a whole number" : "a number";
  const bool bounded = max < Flag::Options{}.max || value > max;
  reject(flag, word,
         bounded ? fmt::format("{} from {} to {}", kind, min, max)
                 : fmt::format("{} of at least {}", kind, min));
}

/// Holds a value to its flag's limits. Switches, tags and lists of texts have none.
template <class T>
void check_value(const Flag& flag, const T& value) {
  if constexpr (std::is_same_v<T, int64_t> || std::is_same_v<T, double>) {
    check_number(flag, value, fmt::to_string(value));
  } else if constexpr (std::is_same_v<T, std::string>) {
    const Words& choices = flag.options.choices;
    if (value.empty()) reject(flag, value, "a value");
    if (!choices.empty() && std::ranges::count(choices, value) == 0)
      reject(flag, value, fmt::format("one of {}", fmt::join(choices, ", ")));
  } else if constexpr (kIsList<T> && !std::is_same_v<T, Words>) {
    for (const auto number : value) {
      check_value(flag, number);
      if (!flag.options.repeats && std::ranges::count(value, number) > 1)
        reject(flag, fmt::format("{}", fmt::join(value, ",")), "each value only once");
    }
  }
}

template <class Number>
  requires std::is_arithmetic_v<Number>
void assign(const Flag& flag, const Words& words, Number& number) {
  const std::string& word = words.back();
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  check_number(flag, number, word, error == std::errc{} && end == word.data() + word.size());
}

template <class Number>
void assign(const Flag& flag, const Words& words, std::vector<Number>& list) {
  list.clear();
  for (const std::string& word : words) {
    // The commas of 1,024 and of 0,5 don't separate values.
    const bool is_fraction = std::is_floating_point_v<Number> && !flag.options.repeats && list.size() == 1 &&
                             words[0] == "0" && word.find('.') == std::string::npos;
    if (is_fraction || (!list.empty() && word.size() > 1 && word[0] == '0' &&
                        std::isdigit(static_cast<unsigned char>(word[1])) != 0)) {
      reject(flag, fmt::format("{}", fmt::join(words, ",")),
             "commas only between values, and a point before decimals");
    }
    assign(flag, {word}, list.emplace_back());
  }
  check_value(flag, list);
}

void assign(const Flag& flag, const Words& words, std::string& text) {
  text = words.back();
  check_value(flag, text);
}

void assign(const Flag& /*flag*/, const Words& words, Words& list) { list = words; }

void assign(const Flag& flag, const Words& words, Tags& tags) {
  const std::string& word = words.back();
  const size_t equals = word.find('=');
  if (equals == 0 || equals == std::string::npos) reject(flag, word, "KEY=VALUE");
  tags[word.substr(0, equals)] = word.substr(equals + 1);
}

/// A default that no user could give stands for "not given".
template <class T>
bool is_given(const Flag& flag, const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<double>(value) >= flag.options.min && static_cast<double>(value) <= flag.options.max;
  } else {
    return !value.empty();
  }
}

/// Tells CLI11 about one flag. It splits the arguments and writes the help; the conversions above are
/// stricter than its own, which read "010" as 8.
struct Declare {
  CLI::App& parser;
  const Flag& flag;
  ParsedFlags& parsed;
  bool assigns;

  CLI::Option* on_words(const std::function<void(const Words&)>& take) const {
    const CLI::callback_t callback = [take](const Words& words) {
      take(words);
      return true;
    };
    return parser.add_option(flag.names, callback, flag.help)->trigger_on_parse();
  }

  void operator()(bool* on) const {
    parser.add_flag_callback(
        flag.names,
        [*this, on] {
          if (assigns) *on = !flag.options.turns_off;
          parsed.given[first_name(flag)];
        },
        flag.help);
  }

  void operator()(Ignored /*tag*/) const {
    const std::string note = fmt::format("{} is ignored: {}", first_name(flag), flag.help);
    on_words([&notes = parsed.notes, note](const Words&) { notes.push_back(note); })->group("");
  }

  void operator()(Refused /*tag*/) const {
    const std::string refusal = fmt::format("{} isn't supported: {}", first_name(flag), flag.help);
    on_words([refusal](const Words&) { throw UsageError(refusal); })->expected(0, 1)->group("");
  }

  template <class T>
  void operator()(T* variable) const {
    CLI::Option* option = on_words([*this, variable](const Words& words) {
      if (assigns) assign(flag, words, *variable);
      parsed.given[first_name(flag)].push_back(words);
    });
    if constexpr (kIsList<T>) {
      option->expected(1, -1)->allow_extra_args()->delimiter(',');
      option->option_text(fmt::format("{}", fmt::join(*variable, ",")) +
                          (!variable->empty()         ? ""
                           : std::is_same_v<T, Words> ? "TEXT,..."
                                                      : "N,..."));
    } else if constexpr (std::is_same_v<T, Tags>) {
      option->option_text("KEY=VALUE");
    } else if constexpr (std::is_same_v<T, std::string>) {
      option->option_text(variable->empty() ? "TEXT" : *variable);
    } else {
      option->option_text(is_given(flag, *variable) ? fmt::to_string(*variable) : "N");
    }
  }
};

bool takes_the_rest(const Flag& flag) {
  return std::holds_alternative<Words*>(flag.variable) && !flag.names.starts_with('-');
}

[[noreturn]] void reject_stray(const std::string& word) {
  throw UsageError(fmt::format("'{}' isn't one of its flags; --help lists them", word));
}

/// CLI11 would read a path in square brackets as a list, so these words bypass it.
Words positional_words(const Words& remaining) {
  Words words;
  bool after_dashes = false;
  for (const std::string& word : remaining) {
    if (after_dashes || !word.starts_with('-')) {
      words.push_back(word);
    } else if (word == "--") {
      after_dashes = true;
    } else {
      reject_stray(word);
    }
  }
  return words;
}

}  // namespace

std::vector<Flag> join_flags(const std::vector<std::vector<Flag>>& groups) {
  std::vector<Flag> flags;
  for (const std::vector<Flag>& group : groups) flags.insert(flags.end(), group.begin(), group.end());
  return flags;
}

ParsedFlags parse_flags(const std::string& program, const std::string& description,
                        const std::vector<Flag>& flags, std::vector<std::string> arguments, bool assigns) {
  ParsedFlags parsed;
  CLI::App parser(description, program);
  parser.get_formatter()->column_width(34);
  parser.footer("Each flag is shown with its default. In a flag's name, _ counts as -.");
  for (const Flag& flag : flags) {
    if (!takes_the_rest(flag)) std::visit(Declare{parser, flag, parsed, assigns}, flag.variable);
  }
  const auto rest = std::ranges::find_if(flags, takes_the_rest);
  parser.allow_extras(rest != flags.end());

  for (std::string& word : arguments) {
    if (word == "--") break;
    if (word.starts_with("--")) std::replace(word.begin(), std::ranges::find(word, '='), '_', '-');
  }
  std::ranges::reverse(arguments);  // As CLI11 takes them.
  try {
    parser.parse(arguments);
    if (rest != flags.end() && assigns)
      *std::get<Words*>(rest->variable) = positional_words(parser.remaining());
  } catch (const CLI::CallForHelp&) {
    if (rest != flags.end()) parser.add_option(rest->names, rest->help)->expected(1, -1)->option_text(" ");
    parsed.help = parser.help();
  } catch (const CLI::ExtrasError&) {
    reject_stray(parser.remaining().front());
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  return parsed;
}

void check_values(const std::vector<Flag>& flags, const std::vector<Flag>& defaults) {
  for (size_t index = 0; index < flags.size(); ++index) {
    const auto check_unless_default = [&]<class T>(T variable) {
      if constexpr (std::is_pointer_v<T>) {
        if (*variable != *std::get<T>(defaults[index].variable)) check_value(flags[index], *variable);
      }
    };
    std::visit(check_unless_default, flags[index].variable);
  }
}

std::vector<FlagValue> values_of(const std::vector<Flag>& flags) {
  std::vector<FlagValue> values;
  for (const Flag& flag : flags) {
    const std::string name = first_name(flag);
    std::visit(
        [&]<class T>(T variable) {
          if constexpr (std::is_pointer_v<T> && !std::is_same_v<T, Tags*>) {
            values.push_back({name.substr(name.find_first_not_of('-')), *variable, flag.options.scope,
                              is_given(flag, *variable)});
          }
        },
        flag.variable);
    if (flag.options.turns_off) values.back().value = !*std::get<bool*>(flag.variable);
    if (name == "--mirror" && std::holds_alternative<std::string*>(flag.variable))
      values.back().value = without_password(values.back().text());
  }
  return values;
}

}  // namespace wick::trainer
