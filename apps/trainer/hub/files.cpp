// Which of a published model's files are needed, and reading its weights from them.
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <functional>

#include <wick/apps/trainer/hub/published.h>
#include <wick/apps/trainer/hub/repository.h>
#include <wick/apps/trainer/support/paths.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/data/formats/json_file.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {

std::string weights_file(const std::string& folder, const std::function<bool(const std::string&)>& has) {
  const std::array<std::string, 3> names = {"model.safetensors", data::kShardIndex, "pytorch_model.bin"};
  // Weights that are there will do, so the hub isn't asked whether it has them in a better form.
  auto found =
      std::ranges::find_if(names, [&](const std::string& name) { return exists(folder + "/" + name); });
  if (found == names.end()) found = std::ranges::find_if(names, has);
  if (found == names.end()) return "";
  if (*found != data::kShardIndex) return *found;
  for (const std::string& name : data::shards_in(folder + "/" + data::kShardIndex))
    check(has(name), "{}/{} names {}, which is missing", folder, data::kShardIndex, name);
  return data::kShardIndex;
}

bool is_published_model(const std::string& folder) {
  return exists(folder + "/config.json") && !exists(folder + "/run.json");
}

data::TensorFile read_published_weights(const std::string& folder) {
  const ModelCard card = read_published_card(folder);
  const std::string name =
      weights_file(folder, [&](const std::string& file) { return exists(folder + "/" + file); });
  check(!name.empty(), "{} has a config.json, but neither model.safetensors nor pytorch_model.bin", folder);
  return {with_own_keys(data::load_weights(folder + "/" + name).tensors, card.model), to_metadata(card)};
}

std::string download_model(const std::string& name, const HubOptions& options) {
  const Repository repository(name, options);
  const std::string folder = repository.folder();
  const auto has = [&](const std::string& file) { return repository.fetch(file); };
  check(has("config.json"), "{} has no config.json{}", name, repository.absence());
  const nlohmann::json config = data::read_object(folder + "/config.json");
  if (!config.contains("architecture")) has("preprocessor_config.json");
  read_published_card(folder);  // A model that wick doesn't have is refused before its weights are fetched.
  check(!weights_file(folder, has).empty(), "{} has neither model.safetensors nor pytorch_model.bin{}", name,
        repository.absence());
  repository.remember();

  if (!lacks_imagenet_names(config)) return folder;
  try {
    Repository(kNamesOfImageNet, {.offline = true});
  } catch (const Error&) {
    try {
      const Repository names(kNamesOfImageNet, options);
      if (names.fetch("config.json")) names.remember();
    } catch (const Error& error) {
      if (!options.quiet)
        fmt::print(stderr, "ImageNet's classes will have numbers instead of names: {}\n",
                   printable(error.what()));
    }
  }
  return folder;
}

}  // namespace wick::trainer
