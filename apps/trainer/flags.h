#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include <wick/kernels/runtime/error.h>

namespace wick::trainer {

/// A wrong flag or value, for which a program exits with 2 instead of 1.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// A limit that wasn't given.
constexpr int64_t kUnlimited = INT64_MAX;

using Tags = std::map<std::string, std::string>;

/// Within what a flag's value must be the same.
enum class Scope : uint8_t {
  run,   ///< It decides the result: all ranks share it, and a resume keeps it.
  job,   ///< All ranks share it, but a resume may change it.
  rank,  ///< Each process may have its own.
};

/// Flags that are known only so that they get a better answer than "unknown". Their help is that answer.
struct Ignored {};
struct Refused {};

/// A flag, and the variable that holds its default and receives its value. A bool is a switch. A list takes
/// commas or spaces, and Tags one KEY=VALUE each time. Otherwise the last of a repeated flag counts. A
/// positional list of texts takes all the words that are left, as they are.
///
/// By default a flag counts as deciding the result, so ranks and resumes must agree on it.
struct Flag {
  struct Options {
    double min = 0, max = 1e18;        ///< Of a number. A default outside them stands for "not given".
    std::vector<std::string> choices;  ///< Of a text, unless any will do.
    Scope scope = Scope::run;
    bool repeats = false;    ///< Whether a list of numbers may have one twice.
    bool turns_off = false;  ///< Whether a switch makes its variable false, instead of true.
  };

  std::string names;  ///< Such as "--out,--output-dir". A name without dashes is a positional argument.
  std::variant<bool*, int64_t*, double*, std::string*, std::vector<int64_t>*, std::vector<double>*,
               std::vector<std::string>*, Tags*, Ignored, Refused>
      variable;
  std::string help;
  Options options;
};

}  // namespace wick::trainer
