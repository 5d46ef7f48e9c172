#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <wick/apps/trainer/pretrained.h>
#include <wick/layers/models/gpt2.h>

namespace wick::trainer {

/// A GPT-2 as transformers stores it, and as a run of wick-gpt2 does too.
class StoredLanguageModel {
 public:
  /// Takes `hf:OWNER/NAME`, which it downloads, or a folder with a config.json. A setting that wick's model
  /// lacks is refused by name, before any weights are fetched. The rates of dropout are passed over.
  explicit StoredLanguageModel(const std::string& source, const HubOptions& hub = {});

  /// The model on the CPU, in evaluation mode, with matrices of this dtype.
  models::Gpt2 load(DType dtype = DType::float32) const;

  models::Gpt2Options options;
  std::optional<int64_t> end_token;  ///< The one that ends a text.
  std::string tokenizer_file;        ///< Empty if it has none.

 private:
  std::string weights_file_;
};

/// The config.json with which StoredLanguageModel, or transformers, reads such a model's weights.
std::string language_model_config(const models::Gpt2Options& options, std::optional<int64_t> end_token);

/// The path of a tokenizer.json, given that path, its folder, or `hf:OWNER/NAME`, from which it is
/// downloaded.
std::string find_tokenizer(const std::string& source, const HubOptions& hub = {});

/// The tokenizer that llm.c's shards are made with.
inline constexpr const char* kGpt2Tokenizer = "hf:openai-community/gpt2";

}  // namespace wick::trainer
