#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include <wick/apps/trainer/hub/published.h>
#include <wick/apps/trainer/hub/repository.h>
#include <wick/apps/trainer/store/json.h>
#include <wick/apps/trainer/store/paths.h>
#include <wick/apps/trainer/store/run_files.h>
#include <wick/apps/trainer/store/torchvision_inputs.h>
#include <wick/apps/trainer/store/weights.h>
#include <wick/core/random.h>
#include <wick/data/formats/json_file.h>
#include <wick/data/weights.h>
#include <wick/dist/exchange.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/listing.h>
#include <wick/layers/layers.h>
#include <wick/layers/models/catalog.h>
#include <wick/layers/models/models.h>
#include <wick/layers/weight_keys.h>

namespace wick::trainer {
namespace {

/// The tensor with this key, or else with the shortest prefix before it; null if there is none.
const NamedTensor* find_wrapped(const NamedTensors& tensors, const std::string& key) {
  const NamedTensor* found = nullptr;
  for (const NamedTensor& entry : tensors) {
    const bool fits = entry.name == key || entry.name.ends_with("." + key);
    if (fits && (found == nullptr || entry.name.size() < found->name.size())) found = &entry;
  }
  return found;
}

/// The end of a message on weights that don't fit: which of the library's models they are for, if any.
std::string advice_for(const Weights& weights) {
  const SkipInitialization only_shapes;
  std::string names;
  for (const models::Architecture& architecture : models::architectures()) {
    const int64_t classes = weights.classes_of(architecture.head);
    if (classes == 0 || classes > INT32_MAX) continue;
    const NamedTensors own = architecture.make(static_cast<int>(classes)).state_dict();
    const std::vector<std::string> prefixes = nn::wrapper_prefixes(own, weights.file.tensors);
    if (prefixes.empty()) continue;
    const auto shapes = [](const NamedTensors& tensors) {
      std::map<std::string, Shape> by_key;
      for (const auto& [name, tensor] : tensors) {
        if (!nn::is_optional_key(name)) by_key[name] = tensor.shape();
      }
      return by_key;
    };
    if (shapes(own) == shapes(nn::with_prefix(weights.file.tensors, prefixes[0])))
      names += (names.empty() ? "" : " or ") + architecture.name;
  }
  return names.empty() ? "" : ". They fit " + names;
}

template <class T>
T parse_as(const std::string& json, const char* kind) {
  try {
    return Json::parse(json).get<T>();
  } catch (const Json::exception&) {
    fail("{} isn't {}", to_text(json.substr(0, 40)), kind);
  }
}

double number_in(const std::string& json) { return parse_as<double>(json, "a number"); }

int size_in(const std::string& json) {
  const double number = number_in(json);
  check(number >= 0 && number <= 1 << 20, "{} isn't a size", number);
  return static_cast<int>(number);
}

nn::Sequential at_its_width(const ModelCard& card, int classes) {
  if (card.width == 0) return models::architecture(card.model).make(classes);
  check(card.width > 0 && card.width <= 1024, "{} can't have a width of {}", card.model, card.width);
  if (card.model == "mobilenet_v2") return models::mobilenet_v2(classes, card.width);
  const auto channels = static_cast<int>(card.width);
  if (card.model == "thin_net") return models::thin_net(classes, channels);
  check(card.model.starts_with("airbench94"), "{} has no width", card.model);
  return models::airbench94(classes, channels, card.model.ends_with("_silu"));
}

constexpr std::pair<const char*, std::optional<double> LayerSettings::*> kLayerSettings[] = {
    {"last_norm_eps", &LayerSettings::last_norm_eps},
    {"norm_momentum", &LayerSettings::norm_momentum},
    {"dropout", &LayerSettings::dropout},
    {"stochastic_depth", &LayerSettings::stochastic_depth}};

/// In the order of Scoring's values.
constexpr std::array<std::string_view, 3> kScoringNames = {"softmax", "sigmoid", "none"};

Scoring scoring_named(const std::string& name) {
  const auto* found = std::ranges::find(kScoringNames, name);
  check(found != kScoringNames.end(), "it isn't softmax, sigmoid or none");
  return static_cast<Scoring>(found - kScoringNames.begin());
}

double fraction_in(const std::string& json) {
  const double number = number_in(json);
  check(number >= 0 && number <= 1, "{} isn't from 0 to 1", number);
  return number;
}

template <class Layer>
std::vector<Layer*> layers_in(nn::Module& network) {
  std::vector<Layer*> layers;
  network.apply([&](nn::Module& each) {
    if (auto* layer = dynamic_cast<Layer*>(&each)) layers.push_back(layer);
  });
  return layers;
}

/// The rates rise evenly from 0. ConvNeXt's last block reaches the full one. EfficientNet's stops a step
/// short, and MobileNetV3's two, since timm counts its last convolution as a block.
void set_stochastic_depth(nn::Module& network, const std::string& model, double rate) {
  const auto blocks = layers_in<nn::StochasticDepth>(network);
  const double steps = static_cast<double>(blocks.size()) + (model.starts_with("convnext")    ? -1
                                                             : model.starts_with("mobilenet") ? 1
                                                                                              : 0);
  for (double step = 0; nn::StochasticDepth * block : blocks) block->p = rate * step++ / steps;
}

}  // namespace

nn::Sequential make_network(const ModelCard& card, int classes) {
  nn::Sequential network = at_its_width(card, classes);
  const LayerSettings& settings = card.layers;
  for (nn::BatchNorm* norm : layers_in<nn::BatchNorm>(network)) {
    if (card.norm_eps != 0) norm->options.eps = card.norm_eps;
    if (settings.norm_momentum) norm->options.momentum = *settings.norm_momentum;
  }
  const auto norms = layers_in<nn::SampleNorm>(network);
  for (nn::SampleNorm* norm : norms) {
    if (card.norm_eps != 0) norm->eps = card.norm_eps;
    if (settings.last_norm_eps && norm == norms.back()) norm->eps = *settings.last_norm_eps;
  }
  for (nn::Dropout* dropout : layers_in<nn::Dropout>(network))
    dropout->p = settings.dropout.value_or(dropout->p);
  if (settings.stochastic_depth) set_stochastic_depth(network, card.model, *settings.stochastic_depth);
  return network;
}

data::Metadata LayerSettings::to_metadata() const {
  data::Metadata metadata;
  for (const auto& [key, member] : kLayerSettings) {
    if (this->*member) metadata[key] = fmt::format("{}", *(this->*member));
  }
  return metadata;
}

data::Metadata to_metadata(const ModelCard& card) {
  data::Metadata metadata = {{"model", card.model},
                             {"classes", to_text(card.classes)},
                             {"channels", std::to_string(card.framing.channels)},
                             {"size", std::to_string(card.framing.size)},
                             {"resize", std::to_string(std::max(card.framing.resize, card.framing.size))},
                             {"mean", to_text(card.mean)},
                             {"std", to_text(card.std)}};
  if (card.width > 0) metadata["width"] = fmt::format("{}", card.width);
  if (card.norm_eps > 0) metadata["norm_eps"] = fmt::format("{}", card.norm_eps);
  if (!card.framing.stb_jpeg) metadata["libjpeg"] = "true";
  if (card.framing.upright) metadata["upright"] = "true";
  if (card.framing.bicubic) metadata["bicubic"] = "true";
  if (card.framing.stretch) metadata["stretch"] = "true";
  if (card.framing.rounds_down) metadata["rounds_down"] = "true";
  if (card.framing.on_background) metadata["on_background"] = "true";
  if (card.framing.sample_bits != 16) metadata["sample_bits"] = std::to_string(card.framing.sample_bits);
  if (!card.read_early) metadata["reading"] = "2";
  if (!card.trained.empty()) metadata["trained"] = card.trained;
  if (card.scoring != Scoring::softmax)
    metadata["scoring"] = kScoringNames[static_cast<size_t>(card.scoring)];
  if (!card.unsupported_dropout.empty()) metadata["unsupported_dropout"] = card.unsupported_dropout;
  metadata.merge(card.layers.to_metadata());
  return metadata;
}

data::Metadata metadata_of(const Run& run, const std::string& trained) {
  const Recipe& recipe = run.recipe;
  const auto with_recipes = [&](data::Metadata metadata) {
    metadata.insert(recipe.metadata.begin(), recipe.metadata.end());
    return metadata;
  };
  if (!run.train_set.tensors().empty()) return with_recipes({{"model", recipe.name}});
  const Shape shape = run.train_set.shape();
  const data::Framing as_stored{.size = static_cast<int>(shape[2]), .channels = static_cast<int>(shape[1])};
  return with_recipes(to_metadata(ModelCard{.model = recipe.name,
                                            .width = recipe.width,
                                            .classes = run.train_set.classes(),
                                            .framing = recipe.framing.value_or(as_stored),
                                            .mean = recipe.transform.mean,
                                            .std = recipe.transform.std,
                                            .norm_eps = recipe.norm_eps,
                                            .read_early = recipe.framing && recipe.framing->early_reading,
                                            .trained = trained}));
}

Weights::Weights(const std::string& source, const HubOptions& options) : path(source) {
  // A file whose name only looks like a published model's is still that file.
  const std::string local = is_hub_name(source) && !exists(source) ? download_model(source, options) : source;
  if (is_published_model(local)) {
    file = read_published_weights(local);
    return;
  }
  const std::string index = source + "/" + data::kShardIndex;
  if (is_folder(source)) path = exists(index) && !exists(source + kModelFile) ? index : source + kModelFile;
  file = data::load_weights(path);
}

ModelCard card_in(const data::Metadata& metadata, const std::string& path) {
  ModelCard card;
  // Other programs use some of these keys in their own ways.
  if (!metadata.contains("model") || !metadata.contains("classes")) return card;
  card.framing.upright = card.framing.on_background = false;
  card.framing.stb_jpeg = !metadata.contains("libjpeg");
  card.read_early = !metadata.contains("reading");
  for (const auto& [key, value] : metadata) {
    try {
      if (key == "model") card.model = value;
      if (key == "width") card.width = number_in(value);
      if (key == "classes") card.classes = parse_as<std::vector<std::string>>(value, "a list of texts");
      if (key == "channels") card.framing.channels = size_in(value);
      if (key == "size") card.framing.size = size_in(value);
      if (key == "resize") card.framing.resize = size_in(value);
      if (key == "norm_eps") card.norm_eps = number_in(value);
      for (const auto& [name, member] : kLayerSettings) {
        if (key == name) card.layers.*member = fraction_in(value);
      }
      if (key == "scoring") card.scoring = scoring_named(value);
      if (key == "unsupported_dropout") card.unsupported_dropout = value;
      if (key == "upright") card.framing.upright = parse_as<bool>(value, "true or false");
      if (key == "bicubic") card.framing.bicubic = parse_as<bool>(value, "true or false");
      if (key == "stretch") card.framing.stretch = parse_as<bool>(value, "true or false");
      if (key == "rounds_down") card.framing.rounds_down = parse_as<bool>(value, "true or false");
      if (key == "on_background") card.framing.on_background = parse_as<bool>(value, "true or false");
      if (key == "sample_bits") card.framing.sample_bits = size_in(value);
      if (key == "trained") card.trained = value;
      if (key == "mean") card.mean = parse_as<std::vector<double>>(value, "a list of numbers");
      if (key == "std") card.std = parse_as<std::vector<double>>(value, "a list of numbers");
    } catch (const Error& error) {
      fail("{} has a bad \"{}\" in its metadata: {}", path, key, error.what());
    }
  }
  return card;
}

ModelCard Weights::card(const std::string& model) const {
  constexpr int64_t imagenet_classes = 1000;
  ModelCard card = card_in(file.metadata, path);
  const auto* input = std::ranges::find(kTorchvisionInputs, model, &TorchvisionInput::model);
  if (!card.model.empty() || input == std::end(kTorchvisionInputs)) return card;
  const models::Architecture& architecture = models::architecture(model);
  if (classes_of(architecture.head) != imagenet_classes) return card;
  card.model = model;
  card.framing.size = architecture.size;
  card.framing.resize = input->resize;
  card.framing.bicubic = input->bicubic;
  card.framing.on_background = false;
  if (input->centred) card.mean = card.std = {0.5};
  return card;
}

ModelCard shared_card(dist::Communicator& ranks, const std::string& source, const std::string& model) {
  data::Metadata metadata;
  dist::fail_together(ranks, [&] {
    if (ranks.rank() != 0) return;
    metadata =
        to_metadata(is_published_model(source) ? read_published_card(source) : Weights(source).card(model));
  });
  return card_in(Json::parse(dist::broadcast_text(ranks, to_text(metadata))).get<data::Metadata>(), source);
}

int64_t Weights::classes_of(const std::string& head) const {
  const NamedTensor* found = head.empty() ? nullptr : find_wrapped(file.tensors, head + ".weight");
  return found == nullptr || found->tensor.dim() == 0 ? 0 : found->tensor.size(0);
}

void Weights::load_into(nn::Module& model, const std::string& left_alone) const {
  const auto is_left_alone = [&](const NamedTensor& entry) {
    return entry.name.starts_with(left_alone + ".");
  };
  NamedTensors own = model.state_dict();
  NamedTensors kept;
  std::ranges::copy_if(own, std::back_inserter(kept), is_left_alone);
  std::erase_if(own, is_left_alone);
  const std::vector<std::string> prefixes = nn::wrapper_prefixes(own, file.tensors);
  check(prefixes.size() <= 1, "{} holds several such models, behind {}; save the one that you want by itself",
        path, a_few_of(prefixes));

  NamedTensors tensors = nn::with_prefix(file.tensors, prefixes.empty() ? "" : prefixes[0]);
  std::erase_if(tensors, is_left_alone);
  for (const auto& [name, tensor] : kept) tensors.push_back({name, tensor.clone()});
  try {
    model.load_state_dict(tensors);
  } catch (const Error& error) {
    fail("{}: {}{}", path, error.what(), advice_for(*this));
  }
}

nn::Sequential Weights::make_classifier(ModelCard& complete_card) const {
  const std::string& head = models::architecture(complete_card.model).head;
  const int64_t count = classes_of(head);
  if (count == 0)
    fail("{} isn't for {}: it has no {}.weight{}", path, complete_card.model, head, advice_for(*this));
  std::vector<std::string>& classes = complete_card.classes;
  check(classes.empty() || std::ssize(classes) == count, "{} names {} classes, but the model has {}", path,
        classes.size(), count);
  while (std::ssize(classes) < count) classes.push_back(std::to_string(classes.size()));
  const SkipInitialization all_are_loaded;
  nn::Sequential network = make_network(complete_card, static_cast<int>(count));
  load_into(network);
  network.eval();
  return network;
}

}  // namespace wick::trainer
