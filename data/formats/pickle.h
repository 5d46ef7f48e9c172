#pragma once

// Python's pickles, as data. A pickle is a program that builds values and calls functions. This reader builds
// the values and only notes the calls, so nothing runs; its users then pick out the few calls that they know.

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <wick/core/tensor.h>

namespace wick::data {

/// A value in a pickle. Values may be shared, or contain themselves. Asking for a part that isn't there gives
/// None, so a chain of lookups needs only one check, at its end.
struct Pickled {
  enum class Kind : uint8_t {
    none,
    integer,   ///< Or a bool.
    text,      ///< Or bytes.
    sequence,  ///< A list, a tuple or a set.
    dict,
    global,      ///< A function or a class.
    call,        ///< What calling a global would make. An OrderedDict has entries too.
    persistent,  ///< A reference to something outside the pickle.
    other,       ///< A float or a huge integer.
  };

  Kind kind = Kind::none;
  int64_t integer = 0;
  std::string_view text;    ///< For a global or a call, the name.
  std::string_view module;  ///< Where that name is from.
  std::vector<const Pickled*> items;
  std::vector<std::pair<const Pickled*, const Pickled*>> entries;
  const Pickled* arguments = nullptr;  ///< Of a call or a persistent reference.
  const Pickled* state = nullptr;      ///< What a call's result would be given by __setstate__.

  const Pickled& item(size_t index) const;
  const Pickled& argument(size_t index) const;
  const Pickled& state_item(size_t index) const;
  /// The entry whose key is this text.
  const Pickled& entry(std::string_view key) const;

  /// Whether this calls a name in a package, or in any module of it.
  bool calls(std::string_view package, std::string_view name) const;

  /// The items of a sequence of integers; none if this is anything else.
  std::optional<Shape> integers() const;
};

/// One pickle of protocol 2 to 5, from Python 2 or 3. Its texts point into the bytes, which must outlive it.
class Pickle {
 public:
  /// Reads from the front of `bytes`, and leaves there what follows the pickle. Errors name `path`.
  Pickle(const std::string& path, std::string_view& bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  /// Whether a file that starts so is one.
  static bool starts(std::string_view bytes) {
    return bytes.size() > 1 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5;
  }

  const Pickled& root() const { return *root_; }
  /// All values, however deep they lie.
  const std::deque<Pickled>& values() const { return values_; }

 private:
  class Machine;

  std::deque<Pickled> values_;
  std::deque<std::string> decoded_;
  const Pickled* root_ = nullptr;
};

}  // namespace wick::data
