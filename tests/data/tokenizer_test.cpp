// scripts/pytorch/token_ids.py compares the tokenizer with transformers', on published files.

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <chrono>

#include <wick/data/text/merges.h>
#include <wick/data/text/tokenizer.h>
#include <wick/tests/support/catch.h>
#include <wick/tests/support/dice.h>
#include <wick/tests/support/temporary_folder.h>

namespace wick::test {
namespace {

using TokenIds = std::vector<int32_t>;

/// "Ġ" spells a space, and "Ã©" the two bytes of "é".
constexpr const char* kSmallTokenizer = R"({
  "added_tokens": [{"id": 17, "content": "<end>", "normalized": false},
                   {"id": 18, "content": "<end>>", "normalized": false, "lstrip": true, "rstrip": true}],
  "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
  "model": {"vocab": {"a": 0, "b": 1, "Ġ": 2, "'": 3, "s": 4, "1": 5, "Ã": 6, "©": 7, "e": 8, "ab": 9, "Ġab": 10,
                      "aa": 11, "Ã©": 12, "'s": 13, "11": 14, "b1": 15, "ba": 16},
            "merges": ["b 1", "a b", "Ġ ab", ["a", "a"], "Ã ©", "' s", "1 1"]}})";

data::Tokenizer small_tokenizer(const char* patch = "{}") {
  nlohmann::json file = nlohmann::json::parse(kSmallTokenizer);
  file.merge_patch(nlohmann::json::parse(patch));
  const TemporaryFolder folder;
  put_file(folder / "tokenizer.json", file.dump());
  return data::Tokenizer(folder / "tokenizer.json");
}

TEST_CASE("a tokenizer divides a text into words, and merges within each") {
  const data::Tokenizer tokenizer = small_tokenizer();
  const std::string text = "aaab  ab's b111é<end>ab";
  const TokenIds ids{11, 9, 2, 10, 13, 2, 1, 14, 5, 12, 17, 9};
  CHECK(tokenizer.encode(text) == ids);
  CHECK(tokenizer.decode(ids) == text);
  CHECK(tokenizer.decode(TokenIds{6}) == "\xc3");
  CHECK(tokenizer.encode({}).empty());
  CHECK(tokenizer.encode("a <end>>\u00a0 b <end>") == TokenIds{0, 18, 1, 2, 17});
  CHECK(tokenizer.size() == 19);
  CHECK((tokenizer.find(" ab") == 10 && tokenizer.find("<end>") == 17 && !tokenizer.find("Ġab")));
}

TEST_CASE("a tokenizer follows its file's settings") {
  CHECK(small_tokenizer(R"({"pre_tokenizer": {"add_prefix_space": true}})").encode("ab<end> ab") ==
        TokenIds{10, 17, 10});
  CHECK(small_tokenizer(R"({"pre_tokenizer": {"use_regex": false}})").encode("b1") == TokenIds{15});
  CHECK(small_tokenizer(R"({"normalizer": {"type": "NFC"}})").encode("e\u0301") == TokenIds{12});
  CHECK(small_tokenizer(R"({"model": {"ignore_merges": true}})").encode("ba") == TokenIds{16});
  const char* sequence = R"json({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [
      {"type": "Digits", "individual_digits": true},
      {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "(?i:S)|a(?=b)"}},
      {"type": "ByteLevel", "add_prefix_space": false}]}})json";
  CHECK(small_tokenizer(sequence).encode("11ab aa's") == TokenIds{5, 5, 0, 1, 2, 11, 3, 4});
}

TEST_CASE("other kinds of tokenizer, and damaged ones, are refused by name") {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"model": null})", "no \"model\""},
      {R"({"model": {"type": "Unigram"}})", "Unigram"},
      {R"({"model": {"merges": null, "max_input_chars_per_word": 100}})", "WordPiece"},
      {R"({"model": {"byte_fallback": true}})", "byte_fallback"},
      {R"({"model": {"end_of_word_suffix": "</w>"}})", "end_of_word_suffix"},
      {R"({"model": {"merges": ["s s"]}})", "needs the token \"ss\""},
      {R"({"model": {"merges": [["s"]]}})", "isn't a pair"},
      {R"({"model": {"vocab": {"z": 1}}})", "two of its tokens have the id 1"},
      {R"({"model": {"vocab": {"z": -1}}})", "the id -1"},
      {R"({"normalizer": {"type": "Lowercase"}})", "Lowercase"},
      {R"({"pre_tokenizer": {"type": "Metaspace"}})", "Metaspace"},
      {R"({"pre_tokenizer": null})", "no ByteLevel"},
      {R"({"pre_tokenizer": {"type": "Split", "behavior": "Removed"}})", "Removed"},
      {R"({"pre_tokenizer": {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "a{1,3}+"}}})",
       "{1,3}+"},
      {R"({"added_tokens": [{"content": "a", "single_word": true}]})", "single_word"}};
  for (const auto& one : cases) {
    CHECK_THROWS_WITH(small_tokenizer(one.first),
                      ContainsSubstring("tokenizer.json") && ContainsSubstring(one.second));
  }
}

TEST_CASE("a text or an id that would be lost is refused") {
  const data::Tokenizer tokenizer = small_tokenizer();
  CHECK_THROWS_WITH(tokenizer.encode("a\nb\xe9 a"), ContainsSubstring("line 2 has the byte 0xe9"));
  CHECK_THROWS_WITH(tokenizer.encode("z"), ContainsSubstring("the byte 0x7a"));
  CHECK_THROWS_WITH(tokenizer.decode(TokenIds{19}), ContainsSubstring("the id 19"));
  CHECK_THROWS_WITH(tokenizer.decode(TokenIds{-1}), ContainsSubstring("the id -1"));
  std::string marks = "e";
  for (int count = 0; count < 300; ++count) marks += "\u0301\u0323";
  CHECK_THROWS_WITH(small_tokenizer(R"({"normalizer": {"type": "NFC"}})").encode(marks),
                    ContainsSubstring("combining marks"));
}

TEST_CASE("merges of short and long words agree with their definition") {
  for (int seed = 0; seed < sweep_rounds(60); ++seed) {
    Dice dice(seed);
    std::vector<std::string> tokens{"a", "b", "c"};
    std::vector<std::array<int32_t, 3>> rules;
    while (rules.size() < 20) {
      const int left = dice.between(0, static_cast<int>(tokens.size()) - 1),
                right = dice.between(0, 2 + seed % 2 * std::max(left - 2, 0));
      const std::string text = tokens[left] + tokens[right];
      const auto joined = static_cast<int32_t>(std::ranges::find(tokens, text) - tokens.begin());
      if (joined == std::ssize(tokens)) tokens.push_back(text);
      const std::array rule{left, right, joined};
      // A rule may rank before those that make its tokens.
      if (std::ranges::count(rules, rule) == 0)
        rules.insert(rules.begin() + dice.between(0, static_cast<int>(rules.size())), rule);
    }
    data::Merges merges;
    for (const auto& [left, right, joined] : rules) merges.add(left, right, joined);

    TokenIds word(dice.among({2, 9, 64, 65, 200}));
    for (int32_t& letter : word) letter = dice.among({0, 0, 0, 1, 2});
    TokenIds expected = word;
    for (size_t rank = 0; rank < rules.size();) {
      const auto found =
          std::search(expected.begin(), expected.end(), rules[rank].begin(), rules[rank].begin() + 2);
      if (found == expected.end()) {
        ++rank;
      } else {
        *expected.erase(found) = rules[rank][2];
        rank = 0;
      }
    }
    word.resize(merges.apply(word));
    CHECK(word == expected);
  }
}

TEST_CASE("a word of a megabyte doesn't take quadratic time") {
  const data::Tokenizer tokenizer = small_tokenizer();
  const auto start = std::chrono::steady_clock::now();
  CHECK((tokenizer.encode(std::string(1 << 20, 'a')) == TokenIds(1 << 19, 11)));
  CHECK(tokenizer.encode(std::string(1 << 20, ' ') + "ab").size() == 1 << 20);
  CHECK(std::chrono::steady_clock::now() - start < std::chrono::seconds(60));
}

}  // namespace
}  // namespace wick::test
