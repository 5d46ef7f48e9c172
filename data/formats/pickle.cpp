// The opcodes have their names from Python's pickletools, which describes them.

#include <cstring>
#include <unordered_map>
#include <utility>

#include <wick/data/formats/pickle.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

using Kind = Pickled::Kind;

/// Bounds the memory, at about a hundred bytes each. CIFAR-100's training file has a tenth of this.
constexpr int64_t kMaxOpcodes = 2'000'000;

const Pickled kNone;

}  // namespace

const Pickled& Pickled::item(size_t index) const { return index < items.size() ? *items[index] : kNone; }

const Pickled& Pickled::argument(size_t index) const {
  return arguments != nullptr ? arguments->item(index) : kNone;
}

const Pickled& Pickled::state_item(size_t index) const {
  return state != nullptr ? state->item(index) : kNone;
}

const Pickled& Pickled::entry(std::string_view key) const {
  for (const auto& [name, value] : entries) {
    if (name->kind == Kind::text && name->text == key) return *value;
  }
  return kNone;
}

bool Pickled::calls(std::string_view package, std::string_view name) const {
  return kind == Kind::call && text == name && module.substr(0, module.find('.')) == package;
}

std::optional<Shape> Pickled::integers() const {
  if (kind != Kind::sequence) return {};
  Shape numbers;
  for (const Pickled* value : items) {
    if (value->kind != Kind::integer) return {};
    numbers.push_back(value->integer);
  }
  return numbers;
}

/// The stack machine that a pickle is a program for.
class Pickle::Machine {
 public:
  Machine(Pickle& pickle, const std::string& path, std::string_view& bytes)
      : pickle_(pickle), path_(path), bytes_(bytes), size_(bytes.size()), decodable_(bytes.size()) {}

  const Pickled* run() {
    check(starts(bytes_), "{} is not a pickle of protocol 2 to 5", path_);
    for (int64_t count = 0; count < kMaxOpcodes; ++count) {
      const auto opcode = number<uint8_t>();
      if (opcode == '.') return pop();  // STOP
      step(opcode);
    }
    fail("{} is a pickle of more than the limit of {} opcodes", path_, kMaxOpcodes);
  }

 private:
  void step(uint8_t opcode) {
    // clang-format off
    switch (opcode) {
      case 0x80: take(1); break;                                  // PROTO
      case 0x95: take(8); break;                                  // FRAME

      case 'N':  push({}); break;                                 // NONE
      case 0x88: push_integer(1); break;                          // NEWTRUE
      case 0x89: push_integer(0); break;                          // NEWFALSE
      case 'K':  push_integer(number<uint8_t>()); break;          // BININT1
      case 'M':  push_integer(number<uint16_t>()); break;         // BININT2
      case 'J':  push_integer(number<int32_t>()); break;          // BININT
      case 0x8a: push_long(counted<uint8_t>()); break;            // LONG1
      case 0x8b: push_long(counted<uint32_t>()); break;           // LONG4
      case 'I':  line(); push({Kind::other}); break;              // INT, which Python 2 uses past 32 bits
      case 'G':  take(8); push({Kind::other}); break;             // BINFLOAT

      // Python 2's strings, bytes and unicode, by the width of their length.
      case 'U':  case 'C':  case 0x8c: push_text(counted<uint8_t>()); break;
      case 'T':  case 'B':  case 'X':  push_text(counted<uint32_t>()); break;
      case 0x96: case 0x8e: case 0x8d: push_text(counted<uint64_t>()); break;

      case '(':  marks_.push_back(stack_.size()); break;          // MARK
      case ')':  case ']': case 0x8f: push_sequence({}); break;   // EMPTY_TUPLE, EMPTY_LIST, EMPTY_SET
      case 0x85: case 0x86: case 0x87: push_sequence(pop(opcode - 0x84)); break;  // TUPLE1 to TUPLE3
      case 't':  case 0x91: push_sequence(pop_to_mark()); break;  // TUPLE, FROZENSET
      case 'a':  append(pop(1)); break;                           // APPEND
      case 'e':  case 0x90: append(pop_to_mark()); break;         // APPENDS, ADDITEMS
      case '}':  push({Kind::dict}); break;                       // EMPTY_DICT
      case 's':  set_entries(pop(2)); break;                      // SETITEM
      case 'u':  set_entries(pop_to_mark()); break;               // SETITEMS

      case 'q':  remember(number<uint8_t>()); break;              // BINPUT
      case 'r':  remember(number<uint32_t>()); break;             // LONG_BINPUT
      case 0x94: remember(memo_.size()); break;                   // MEMOIZE
      case 'h':  recall(number<uint8_t>()); break;                // BINGET
      case 'j':  recall(number<uint32_t>()); break;               // LONG_BINGET

      case 'c':  push_global({line(), line()}); break;            // GLOBAL
      case 0x93: push_global(texts_of(pop(2))); break;            // STACK_GLOBAL
      case 'R':  case 0x81: push_call(pop(2)); break;             // REDUCE, NEWOBJ
      case 'b':  set_state(pop()); break;                         // BUILD
      case 'Q':  push({.kind = Kind::persistent, .arguments = pop()}); break;  // BINPERSID

      default: fail("{} is damaged, or is a pickle that wick cannot read: byte {} is the opcode {:#04x}",
                    path_, position() - 1, opcode);
    }
    // clang-format on
  }

  using Values = std::vector<const Pickled*>;
  struct Name {
    std::string_view module, name;
  };

  size_t position() const { return size_ - bytes_.size(); }

  void require(bool condition, const char* cause) const {
    check(condition, "{} is a damaged pickle: {}, at byte {}", path_, cause, position());
  }

  // The input.

  std::string_view take(uint64_t count) {
    check(count <= bytes_.size(), "{} is cut short", path_);
    const std::string_view taken = bytes_.substr(0, count);
    bytes_.remove_prefix(count);
    return taken;
  }

  template <class Number>
  Number number() {
    Number value = 0;
    take(sizeof(value)).copy(reinterpret_cast<char*>(&value), sizeof(value));
    return value;
  }

  template <class Length>
  std::string_view counted() {
    return take(number<Length>());
  }

  std::string_view line() {
    const std::string_view text = take(bytes_.find('\n'));
    take(1);
    return text;
  }

  // The stack and the memo.

  void push(Pickled value) { stack_.push_back(&pickle_.values_.emplace_back(std::move(value))); }

  void require_values(size_t count) const {
    require(stack_.size() - (marks_.empty() ? 0 : marks_.back()) >= count, "a value is missing");
  }

  Pickled* top() const {
    require_values(1);
    return stack_.back();
  }

  Values pop(size_t count) {
    require_values(count);
    Values values(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return values;
  }

  const Pickled* pop() { return pop(1)[0]; }

  Values pop_to_mark() {
    require(!marks_.empty(), "a mark is missing");
    Values values = pop(stack_.size() - marks_.back());
    marks_.pop_back();
    return values;
  }

  void remember(size_t key) { memo_[key] = top(); }

  void recall(size_t key) {
    require(memo_.contains(key), "it refers to a value that it never stored");
    stack_.push_back(memo_[key]);
  }

  // Making values.

  void push_integer(int64_t value) { push({.kind = Kind::integer, .integer = value}); }
  void push_text(std::string_view text) { push({.kind = Kind::text, .text = text}); }
  void push_sequence(Values items) { push({.kind = Kind::sequence, .items = std::move(items)}); }
  void push_global(Name global) {
    push({.kind = Kind::global, .text = global.name, .module = global.module});
  }
  static Name texts_of(const Values& pair) { return {pair[0]->text, pair[1]->text}; }

  void push_long(std::string_view bytes) {
    if (bytes.size() > sizeof(int64_t)) return push({Kind::other});
    int64_t value = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
    std::memcpy(&value, bytes.data(), bytes.size());
    push_integer(value);
  }

  void push_call(const Values& pair) {
    const Pickled call{
        .kind = Kind::call, .text = pair[0]->text, .module = pair[0]->module, .arguments = pair[1]};
    // Under protocol 2, Python 3 stores bytes as the text that encodes to them.
    if (call.calls("_codecs", "encode") && call.argument(1).text == "latin1") {
      return push_text(latin1_of(call.argument(0).text));
    }
    push(call);
  }

  std::string_view latin1_of(std::string_view utf8) {
    require(utf8.size() <= decodable_, "it encodes more text than it holds");
    decodable_ -= utf8.size();
    std::string& bytes = pickle_.decoded_.emplace_back();
    for (size_t at = 0; at < utf8.size(); ++at) {
      const auto lead = static_cast<uint8_t>(utf8[at]);
      require(lead < 0x80 || (lead >> 1 == 0xc2 >> 1 && ++at < utf8.size()), "a text is not Latin-1");
      bytes += static_cast<char>(lead < 0x80 ? lead : lead << 6 | (utf8[at] & 0x3f));
    }
    return bytes;
  }

  // Changing the top value.

  void append(const Values& items) { top()->items.insert(top()->items.end(), items.begin(), items.end()); }
  void set_state(const Pickled* state) { top()->state = state; }

  void set_entries(const Values& pairs) {
    require(pairs.size() % 2 == 0, "a key has no value");
    for (size_t at = 0; at < pairs.size(); at += 2) top()->entries.emplace_back(pairs[at], pairs[at + 1]);
  }

  Pickle& pickle_;
  const std::string& path_;
  std::string_view& bytes_;
  size_t size_, decodable_;
  std::vector<Pickled*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<size_t, Pickled*> memo_;
};

Pickle::Pickle(const std::string& path, std::string_view& bytes) {
  root_ = Machine(*this, path, bytes).run();
}

}  // namespace wick::data
