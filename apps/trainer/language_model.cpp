#include <nlohmann/json.hpp>

#include <algorithm>

#include <wick/apps/trainer/hub/published.h>
#include <wick/apps/trainer/hub/repository.h>
#include <wick/apps/trainer/language_model.h>
#include <wick/apps/trainer/support/paths.h>
#include <wick/core/random.h>
#include <wick/data/formats/json_file.h>
#include <wick/data/weights.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

using models::Gpt2Options;

struct Gpt2Size {
  const char* key;
  int Gpt2Options::* member;
  int most;
};
constexpr Gpt2Size kGpt2Sizes[] = {{"n_layer", &Gpt2Options::layers, 1 << 10},
                                   {"n_head", &Gpt2Options::heads, 1 << 16},
                                   {"n_embd", &Gpt2Options::features, 1 << 16},
                                   {"n_positions", &Gpt2Options::context, 1 << 20},
                                   {"vocab_size", &Gpt2Options::vocabulary, 1 << 23}};

Gpt2Options gpt2_options_in(const nlohmann::json& config) {
  const auto type = data::member<std::string>(config, "model_type", "");
  check(type == "gpt2", "its model_type is \"{:.60}\", but wick's only language model is gpt2", type);
  Gpt2Options options;
  for (const auto& [key, member, most] : kGpt2Sizes) {
    const auto size = data::member<double>(config, key, options.*member);
    check(size >= 1 && size <= most && size == static_cast<int>(size),
          "its {} is {}, not a whole number from 1 to {}", key, size, most);
    options.*member = static_cast<int>(size);
  }
  options.eps = data::member<double>(config, "layer_norm_epsilon", options.eps);

  const std::pair<const char*, std::vector<nlohmann::json>> supported[] = {
      {"activation_function", {"gelu_new", "gelu_pytorch_tanh"}},
      {"n_inner", {4 * options.features, nullptr}},
      {"scale_attn_weights", {true, 1}},
      {"tie_word_embeddings", {true, 1}},
      {"scale_attn_by_inverse_layer_idx", {false, nullptr}},
      {"add_cross_attention", {false, nullptr}}};
  for (const auto& [key, values] : supported) {
    if (config.contains(key) && std::ranges::count(values, config[key]) == 0)
      fail("its {} is {:.60}, but wick's GPT-2 has {}", key, config[key].dump(-1, ' ', true),
           values[0].dump());
  }
  return options;
}

/// Gives the tensors GPT2LMHeadModel's keys, and leaves out its causal masks and its copy of the tokens'
/// table.
NamedTensors gpt2_tensors(NamedTensors tensors) {
  constexpr const char* head = "lm_head.weight";
  for (auto& [name, tensor] : tensors) {
    if (name != head && !name.starts_with("transformer.")) name.insert(0, "transformer.");
  }
  const auto table = std::ranges::find(tensors, "transformer.wte.weight", &NamedTensor::name);
  const Tensor shared = table == tensors.end() ? Tensor() : table->tensor;
  std::erase_if(tensors, [&](const NamedTensor& entry) {
    return entry.name.ends_with(".attn.bias") || entry.name.ends_with(".attn.masked_bias") ||
           (entry.name == head && shared.defined() && shared.shape() == entry.tensor.shape() &&
            shared.eq(entry.tensor).all().item() != 0);
  });
  return tensors;
}

}  // namespace

StoredLanguageModel::StoredLanguageModel(const std::string& source, const HubOptions& hub) {
  std::optional<Repository> repository;
  if (is_hub_name(source) && !exists(source)) repository.emplace(source, hub);
  const std::string folder = repository ? repository->folder() : source;
  const std::string absence = repository ? repository->absence() : "";
  const auto has = [&](const std::string& file) {
    return repository ? repository->fetch(file) : exists(folder + "/" + file);
  };
  check(has("config.json"),
        "{} has no config.json{}; name hf:OWNER/NAME, such a model's folder, or a run of wick-gpt2 that has "
        "written its weights",
        source, absence);
  const nlohmann::json config = data::read_object(folder + "/config.json");
  try {
    options = gpt2_options_in(config);
  } catch (const Error& error) {
    fail("{}: {}", source, error.what());
  }
  if (const auto end = config.value("eos_token_id", nlohmann::json());
      end.is_number_unsigned() && end < options.vocabulary)
    end_token = end.get<int64_t>();
  if (has("tokenizer.json")) tokenizer_file = folder + "/tokenizer.json";
  const std::string name = weights_file(folder, has);
  check(!name.empty(), "{} has neither model.safetensors nor pytorch_model.bin{}", source, absence);
  weights_file_ = folder + "/" + name;
  if (repository) repository->remember();
}

models::Gpt2 StoredLanguageModel::load(DType dtype) const {
  const NamedTensors tensors = gpt2_tensors(data::load_weights(weights_file_).tensors);
  // The configuration alone mustn't decide how much memory is taken.
  int64_t stored = 0;
  for (const NamedTensor& entry : tensors) stored += entry.tensor.numel();
  const int64_t features = options.features;
  check(stored >= (12 * features * options.layers + options.context + options.vocabulary) * features,
        "{} has only {} weights, which is too few for the model in its config.json", weights_file_, stored);
  try {
    Gpt2Options own = options;
    own.dtype = dtype;
    const SkipInitialization all_are_loaded;
    models::Gpt2 model(own);
    model.load_state_dict(tensors);
    model.eval();
    return model;
  } catch (const Error& error) {
    fail("{}: {}", weights_file_, error.what());
  }
}

std::string language_model_config(const Gpt2Options& options, std::optional<int64_t> end_token) {
  const nlohmann::json end = end_token ? nlohmann::json(*end_token) : nlohmann::json();
  nlohmann::json config{{"model_type", "gpt2"},
                        {"architectures", nlohmann::json::array({"GPT2LMHeadModel"})},
                        {"layer_norm_epsilon", options.eps},
                        {"bos_token_id", end},
                        {"eos_token_id", end},
                        {"attn_pdrop", 0.0},
                        {"embd_pdrop", 0.0},
                        {"resid_pdrop", 0.0}};
  for (const Gpt2Size& size : kGpt2Sizes) config[size.key] = options.*size.member;
  return config.dump(2) + "\n";
}

std::string find_tokenizer(const std::string& source, const HubOptions& hub) {
  if (!is_hub_name(source) || exists(source)) return is_folder(source) ? source + "/tokenizer.json" : source;
  const Repository repository(source, hub);
  // The cache knows a model by its configuration.
  check(repository.fetch("config.json") && repository.fetch("tokenizer.json"), "{} has no tokenizer.json{}",
        source, repository.absence());
  repository.remember();
  return repository.folder() + "/tokenizer.json";
}

}  // namespace wick::trainer
