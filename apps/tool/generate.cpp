#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <span>

#include <wick/apps/tool/commands.h>
#include <wick/apps/trainer/cli/common_flags.h>
#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/cli/program.h>
#include <wick/apps/trainer/language_model.h>
#include <wick/apps/trainer/support/json.h>
#include <wick/apps/trainer/support/paths.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/core/random.h>
#include <wick/data/formats/npy.h>
#include <wick/data/text/tokenizer.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/sampling.h>

namespace wick::tool {
namespace {

/// Prints bytes as they come. A token may end inside a character, whose first bytes then wait for the rest.
class TextPrinter {
 public:
  void print(const std::string& bytes) {
    waiting_ += bytes;
    size_t whole = waiting_.size();
    for (int back = 1; back <= std::min<int64_t>(3, std::ssize(waiting_)); ++back) {
      // A character's first byte starts with as many ones as the character has bytes, and the others with
      // one.
      const int ones = std::countl_one(static_cast<unsigned char>(waiting_.end()[-back]));
      if (ones > back) whole -= back;
      if (ones != 1) break;
    }
    print_first(whole);
  }

  void finish() {
    waiting_ += '\n';
    print_first(waiting_.size());
  }

 private:
  void print_first(size_t count) {
    std::string shown;
    for (const char byte : trainer::valid_utf8(waiting_.substr(0, count))) {
      const bool stays = !on_terminal_ || byte == '\n' || byte == '\t';
      shown += stays ? std::string(1, byte) : trainer::printable({byte});
    }
    waiting_.erase(0, count);
    check(std::fwrite(shown.data(), 1, shown.size(), stdout) == shown.size() && std::fflush(stdout) == 0,
          "can't write to standard output");
  }

  bool on_terminal_ = trainer::writes_to_terminal();
  std::string waiting_;
};

/// A text that a model goes on with.
class Continuation {
 public:
  Continuation(const models::Gpt2& model, std::vector<int32_t> prompt, Device device)
      : model_(model), seen_(std::move(prompt)), device_(device) {}

  Tensor next_logits() {
    // Each key depends on its place, so a full context starts anew with its later half.
    if (std::ssize(seen_) > model_.options.context) {
      seen_.erase(seen_.begin(), seen_.end() - (model_.options.context + 1) / 2);
      cache_.clear();
    }
    const std::vector<double> fresh(seen_.begin() + (cache_.empty() ? 0 : cache_[0].length()), seen_.end());
    return model_.next_logits(Tensor::from(fresh, {1, std::ssize(fresh)}, {DType::int64, device_}), cache_);
  }

  void add(int32_t token) { seen_.push_back(token); }

 private:
  models::Gpt2 model_;
  std::vector<int32_t> seen_;
  Device device_;
  models::Gpt2::Cache cache_;
};

data::Tokenizer tokenizer_for(const trainer::StoredLanguageModel& stored, std::string named,
                              const trainer::HubOptions& hub) {
  if (named.empty()) named = stored.tokenizer_file;
  if (named.empty() && stored.options.vocabulary == models::Gpt2Options().vocabulary)
    named = trainer::kGpt2Tokenizer;
  check(!named.empty(), "the model has no tokenizer.json; name one with --tokenizer");
  data::Tokenizer tokenizer(trainer::find_tokenizer(named, hub));
  check(tokenizer.size() <= stored.options.vocabulary, "{} has {} tokens, but the model only {}", named,
        tokenizer.size(), stored.options.vocabulary);
  return tokenizer;
}

std::vector<int32_t> prompt_tokens(const std::string& prompt, const data::Tokenizer& tokenizer,
                                   const trainer::StoredLanguageModel& stored) {
  std::vector<int32_t> tokens = tokenizer.encode(prompt);
  if (tokens.empty() && stored.end_token) tokens.push_back(static_cast<int32_t>(*stored.end_token));
  trainer::require(!tokens.empty(), "give a prompt, since the model has no token that starts a text");
  trainer::require(std::ssize(tokens) <= stored.options.context,
                   fmt::format("the prompt has {} tokens, but the model sees at most {}", tokens.size(),
                               stored.options.context));
  return tokens;
}

}  // namespace

int generate(int argc, const char* const* argv) {
  trainer::Settings settings;
  std::string source, tokenizer_source, logits_file;
  std::vector<std::string> words;
  int64_t count = 100;
  nn::SamplingOptions sampling{.top_k = 50};
  bool prints_speed = false;
  const trainer::Program program{
      "wick generate", "Goes on with a text, as a language model would.", settings,
      trainer::join_flags(
          {{{"MODEL", &source, "A run of wick-gpt2, a published GPT-2's folder, or hf:OWNER/NAME"},
            {"PROMPT", &words, "The text's start; put -- before one that starts with a dash"},
            {"--tokens", &count, "The most to add; the token that ends a text stops it sooner", {.min = 1}},
            {"--temperature",
             &sampling.temperature,
             "Divides the logits; 0 always takes the likeliest token",
             {.max = 1e6}},
            {"--top-k", &sampling.top_k, "Draws among so many of the likeliest tokens; 0 among all"},
            {"--top-p",
             &sampling.top_p,
             "And among the fewest whose probabilities add up to this",
             {.max = 1}},
            {"--seed", &settings.seed, "Decides the draws"},
            {"--precision",
             &settings.precision,
             "fp32, or bf16 or fp16 to keep the weights in 16 bits, which is faster",
             {.choices = {"fp32", "bf16", "fp16"}}},
            {"--tokenizer", &tokenizer_source,
             "A tokenizer.json, its folder or hf:OWNER/NAME; by default the model's"},
            {"--logits", &logits_file,
             "An .npz file that gets the new tokens, and the logits that each was drawn from"},
            {"--overwrite", &settings.overwrite, "Replaces that file if it exists"},
            {"--speed", &prints_speed, "Reports the tokens a second on standard error"}},
           trainer::common_flags(settings, {"--device", "--gpu-ids", "--threads"})})};

  return program.run(argc, argv, [&](const trainer::Invocation& job) {
    trainer::require(!source.empty(), "name a model");
    trainer::require(job.ranks->size() == 1, "it runs as one process");
    check(settings.overwrite || !trainer::exists(logits_file), "{} exists; add --overwrite to replace it",
          logits_file);
    const trainer::HubOptions hub{.offline = settings.no_download};
    const trainer::StoredLanguageModel stored(source, hub);
    const data::Tokenizer tokenizer = tokenizer_for(stored, tokenizer_source, hub);
    const std::string prompt = fmt::format("{}", fmt::join(words, " "));
    std::vector<int32_t> start = prompt_tokens(prompt, tokenizer, stored);
    models::Gpt2 model = stored.load(job.precision);
    model.to(job.device);
    Continuation text(model, std::move(start), job.device);

    manual_seed(settings.seed);
    TextPrinter printer;
    printer.print(prompt);
    std::vector<Tensor> all_logits, all_tokens;
    const auto began = std::chrono::steady_clock::now();
    int64_t made = 0;
    while (made < count) {
      // A model may have more rows than its tokenizer has tokens.
      const Tensor logits = text.next_logits().slice(1, 0, tokenizer.size());
      const Tensor drawn = nn::sample_tokens(logits, sampling);
      const auto token = static_cast<int32_t>(drawn.item());
      check(std::isfinite(logits[0][token].item()), "the model's logits aren't finite");
      ++made;
      if (!logits_file.empty()) {
        all_logits.push_back(logits.to(Device::cpu));
        all_tokens.push_back(drawn.to(Device::cpu));
      }
      if (token == stored.end_token) break;
      printer.print(tokenizer.decode(std::span(&token, 1)));
      text.add(token);
    }
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
    printer.finish();
    if (prints_speed)
      fmt::print(stderr, "{} tokens in {:.3f} s, {:.1f} a second\n", made, seconds,
                 static_cast<double>(made) / seconds);
    if (!logits_file.empty())
      data::write_npz(logits_file,
                      {{"tokens", cat(all_tokens), "int64"}, {"logits", cat(all_logits), "float32"}});
  });
}

}  // namespace wick::tool
