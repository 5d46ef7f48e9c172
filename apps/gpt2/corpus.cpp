#include <filesystem>
#include <regex>
#include <set>

#include <wick/apps/gpt2/corpus.h>
#include <wick/kernels/runtime/check.h>

namespace wick::gpt2_app {
namespace {

namespace fs = std::filesystem;

Corpus read_shards(const fs::path& folder) {
  Corpus corpus;
  for (const fs::path& path : std::set<fs::path>(fs::directory_iterator(folder), fs::directory_iterator())) {
    const std::string name = path.filename();
    if (path.extension() != ".bin" || name.starts_with('.')) continue;
    const auto says = [&](const std::string& word) {
      return std::regex_search(name, std::regex("(^|[^a-z])(" + word + ")[^a-z]", std::regex::icase));
    };
    const bool trains = says("train");
    check(trains != says("val|valid|validation"), "the name of {} must say either train or val",
          path.string());
    (trains ? corpus.train : corpus.test).push_back(data::Tokens::from_shard(path));
  }
  check(!corpus.train.empty() && !corpus.test.empty(),
        "{} needs shards such as train.bin and val.bin, but has {} for training and {} for testing; or name "
        "one "
        "file, of text or of tokens",
        folder.string(), corpus.train.size(), corpus.test.size());
  return corpus;
}

}  // namespace

Corpus read_corpus(const std::string& path, const std::function<data::Tokenizer()>& tokenizer) {
  if (fs::is_directory(path)) return read_shards(path);
  const bool is_shard = data::Tokens::is_shard(path) || path.ends_with(".bin");
  const data::Tokens all =
      is_shard ? data::Tokens::from_shard(path) : data::Tokens::from_text(path, tokenizer());
  const int64_t cut = all.size() - all.size() / 10;
  return {{all.slice(0, cut)}, {all.slice(cut)}};
}

}  // namespace wick::gpt2_app
