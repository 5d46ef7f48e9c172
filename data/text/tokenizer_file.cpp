#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include <wick/data/formats/json_file.h>
#include <wick/data/formats/unicode.h>
#include <wick/data/text/tokenizer_file.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

using nlohmann::json;

constexpr int64_t kMostTokens = 1 << 22;
constexpr const char* kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// A member, which is null if it is absent.
const json& part_of(const json& object, const char* key) {
  static const json absent;
  return object.contains(key) ? object[key] : absent;
}

std::string shown(const json& value) { return fmt::format("{:.60}", value.dump()); }

/// The steps of a normalizer or a pre-tokenizer, which may be a sequence of them or null.
std::vector<json> steps_of(const json& stage, const char* list) {
  if (stage.is_null()) return {};
  if (part_of(stage, "type") != "Sequence") return {stage};
  std::vector<json> steps;
  for (const json& inner : member<json::array_t>(stage, list)) {
    for (json& step : steps_of(inner, list)) steps.push_back(std::move(step));
  }
  return steps;
}

/// Files spell a token with one printable character for each byte. A byte that Latin-1 can print stands for
/// itself, and the others take the characters from U+0100 on. Gives nothing for any other spelling.
std::optional<std::string> bytes_spelled(std::string_view spelling) {
  static const std::array<int, 0x800> byte_of = [] {
    std::array<int, 0x800> table{};
    table.fill(-1);
    for (int byte = 0, spare = 0x100; byte < 0x100; ++byte) {
      const bool is_printable = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
      table[is_printable ? byte : spare++] = byte;
    }
    return table;
  }();
  std::string bytes;
  for (size_t at = 0; at < spelling.size(); ++at) {
    int character = static_cast<uint8_t>(spelling[at]);
    if (character >= 0xe0) return {};
    if (character >= 0x80) character = (character & 0x1f) << 6 | (spelling[++at] & 0x3f);
    if (byte_of[character] < 0) return {};
    bytes += static_cast<char>(byte_of[character]);
  }
  return bytes;
}

/// Files' patterns are written for Oniguruma. This refuses the syntax to which PCRE2 gives another meaning.
TextPattern portable_pattern(const std::string& expression) {
  static const TextPattern syntax(
      R"(\\[pP]\{\w+\}|\\[sSdDrnt\W]|\[\^|\(\?(?:i?:|[=!>]))"  // These mean the same in both.
      R"(|(?:\\.|\{[\d,]+\}\+|\{\d+\}\?|\{,|&&|\[\[|\(\?|\(\*|[$^])(*SKIP)(*FAIL))"  // These don't.
      R"(|[\s\S])");
  syntax.split(expression, [](std::string_view part, bool is_portable) {
    if (!is_portable) fail("its pattern has {}, which isn't supported", shown(part));
  });
  return TextPattern(expression);
}

void check_model(const json& model) {
  check(model.is_object(), "it has no \"model\"; the file that is needed is called tokenizer.json");
  // Old files don't name their model's type.
  const char* implied = model.contains("merges")                     ? "BPE"
                        : model.contains("max_input_chars_per_word") ? "WordPiece"
                        : part_of(model, "vocab").is_array()         ? "Unigram"
                                                                     : "WordLevel";
  const json type = model.value("type", json(implied));
  check(type == "BPE", "its model is {}, but only byte-level BPE is supported", shown(type));
  for (const char* key : {"byte_fallback", "dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const json& value = part_of(model, key);
    check(value.is_null() || value == false || value == 0 || value == json(""),
          "its model's {} is {}, but only byte-level BPE without that is supported", key, shown(value));
  }
}

std::vector<TokenizerFile::Division> divisions_of(const json& pre_tokenizer) {
  std::vector<TokenizerFile::Division> divisions;
  bool is_byte_level = false;
  for (const json& step : steps_of(pre_tokenizer, "pretokenizers")) {
    const json& type = part_of(step, "type");
    check(!is_byte_level, "its pre-tokenizer {} comes after ByteLevel, which isn't supported", shown(type));
    TokenizerFile::Division& division = divisions.emplace_back();
    if (type == "ByteLevel") {
      is_byte_level = true;
      division.adds_space = member<bool>(step, "add_prefix_space");
      if (member(step, "use_regex", true)) division.pattern.emplace(kGpt2Words);
    } else if (type == "Digits") {
      division.pattern.emplace(member<bool>(step, "individual_digits") ? "\\p{N}" : "\\p{N}+");
    } else {
      check(type == "Split", "its pre-tokenizer is {}, but only ByteLevel, Digits and Split are supported",
            shown(type));
      check(part_of(step, "behavior") == "Isolated",
            "its Split's behavior is {}, but only Isolated is supported", shown(part_of(step, "behavior")));
      division.pattern = portable_pattern(member<std::string>(part_of(step, "pattern"), "Regex"));
    }
  }
  check(is_byte_level, "it has no ByteLevel pre-tokenizer, but only byte-level BPE is supported");
  return divisions;
}

/// Gives a token's bytes their place in the table of ids.
int32_t place_token(TokenizerFile& file, const json& id, const std::string& bytes) {
  check(id.is_number_unsigned() && id.get<uint64_t>() < kMostTokens,
        "it has the id {}, but ids are whole numbers below {}", shown(id), kMostTokens);
  const auto place = id.get<size_t>();
  file.tokens.resize(std::max(file.tokens.size(), place + 1));
  check(file.tokens[place].empty(), "two of its tokens have the id {}", place);
  file.tokens[place] = bytes;
  return static_cast<int32_t>(place);
}

void read_vocabulary(TokenizerFile& file, const json& vocabulary) {
  check(vocabulary.is_object() && !vocabulary.empty(), "its model has no \"vocab\"");
  file.byte_ids.fill(-1);
  file.vocabulary.reserve(vocabulary.size());
  for (auto entry = vocabulary.begin(); entry != vocabulary.end(); ++entry) {
    // Added tokens may be listed here too, and they are spelled as plain text.
    const std::optional<std::string> bytes = bytes_spelled(entry.key());
    const int32_t id = place_token(file, entry.value(), bytes.value_or(entry.key()));
    if (!bytes) continue;
    file.vocabulary[*bytes] = id;
    if (bytes->size() == 1) file.byte_ids[static_cast<uint8_t>(bytes->front())] = id;
  }
}

void read_merges(TokenizerFile& file, const json& merges) {
  check(merges.is_array(), "its model has no \"merges\"");
  for (const json& merge : merges) {
    std::string left, right;
    if (merge.is_string()) {
      const auto& both = merge.get_ref<const std::string&>();
      if (both.starts_with("#version")) continue;
      left = both.substr(0, both.find(' '));
      right = both.substr(std::min(left.size() + 1, both.size()));
    } else if (merge.is_array() && merge.size() == 2 && merge[0].is_string() && merge[1].is_string()) {
      left = merge[0];
      right = merge[1];
    }
    if (left.empty() || right.empty()) fail("its merge {} isn't a pair of tokens", shown(merge));
    const auto id_of = [&](const std::string& spelling) {
      const std::optional<std::string> bytes = bytes_spelled(spelling);
      const auto found = bytes ? file.vocabulary.find(*bytes) : file.vocabulary.end();
      if (found == file.vocabulary.end())
        fail("its merge {} needs the token {}, which its vocabulary lacks", shown(merge), shown(spelling));
      return found->second;
    };
    const int32_t left_id = id_of(left), right_id = id_of(right);
    file.merges.add(left_id, right_id, id_of(left + right));
  }
}

void read_added_token(TokenizerFile& file, const json& token, const json& vocabulary) {
  const auto text = member<std::string>(token, "content");
  check(!member(token, "single_word", false), "its added token {} has single_word, which isn't supported",
        shown(text));
  // As in transformers, the vocabulary's id wins over the one that is listed here.
  const int32_t id = vocabulary.contains(text) ? vocabulary[text].get<int32_t>()
                                               : place_token(file, part_of(token, "id"), text);
  file.added_ids[text] = id;
  const bool is_normalized = member<bool>(token, "normalized");
  (is_normalized ? file.normalized_tokens : file.verbatim_tokens)
      .add(is_normalized && file.composes ? composed(text) : text,
           {id, member(token, "lstrip", false), member(token, "rstrip", false)});
}

}  // namespace

TokenizerFile read_tokenizer_file(const std::string& path) {
  const json root = read_object(path, 64 << 20);
  try {
    TokenizerFile file;
    const json& model = part_of(root, "model");
    check_model(model);
    file.divisions = divisions_of(part_of(root, "pre_tokenizer"));
    for (const json& step : steps_of(part_of(root, "normalizer"), "normalizers")) {
      const json& type = part_of(step, "type");
      check(type == "NFC", "its normalizer is {}, but only NFC is supported", shown(type));
      file.composes = true;
    }
    file.takes_whole_words = member(model, "ignore_merges", false);
    read_vocabulary(file, part_of(model, "vocab"));
    read_merges(file, part_of(model, "merges"));
    for (const json& token : member(root, "added_tokens", json::array_t()))
      read_added_token(file, token, part_of(model, "vocab"));
    return file;
  } catch (const Error& error) {
    fail("{} can't be used as a tokenizer: {}", path, error.what());
  }
}

}  // namespace wick::data
