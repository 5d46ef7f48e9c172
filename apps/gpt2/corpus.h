#pragma once

#include <functional>
#include <string>
#include <vector>

#include <wick/data/text/tokens.h>

namespace wick::gpt2_app {

struct Corpus {
  std::vector<data::Tokens> train, test;
};

/// Reads a text file, a shard, or a folder of shards whose names say "train" and "val". Of a lone file, the
/// last tenth is for testing. Only a text needs the tokenizer.
Corpus read_corpus(const std::string& path, const std::function<data::Tokenizer()>& tokenizer);

}  // namespace wick::gpt2_app
