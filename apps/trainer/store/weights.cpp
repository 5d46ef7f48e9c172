#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include <wick/apps/trainer/hub/published.h>
#include <wick/apps/trainer/hub/repository.h>
#include <wick/apps/trainer/store/onnx_network.h>
#include <wick/apps/trainer/store/run_files.h>
#include <wick/apps/trainer/store/torchvision_inputs.h>
#include <wick/apps/trainer/store/weights.h>
#include <wick/apps/trainer/support/json.h>
#include <wick/apps/trainer/support/paths.h>
#include <wick/core/random.h>
#include <wick/data/formats/json_file.h>
#include <wick/data/onnx/load.h>
#include <wick/data/weights.h>
#include <wick/dist/exchange.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/listing.h>
#include <wick/layers/inference.h>
#include <wick/layers/layers.h>
#include <wick/layers/models/catalog.h>
#include <wick/layers/models/models.h>
#include <wick/layers/models/unet.h>
#include <wick/layers/weight_keys.h>

namespace wick::trainer {
namespace {

constexpr const char *kUNetKey = "unet", *kDecoderKey = "unet.decoder",
                     *kDecoderHeadKey = "unet.decoder.head";

bool is_in_library(const std::string& model) {
  return std::ranges::count(models::architectures(), model, &models::Architecture::name) > 0;
}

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

nn::Sequential at_its_width(const ModelCard& card, int classes) {
  if (card.width == 0) return models::architecture(card.model).make(classes);
  check(card.width > 0 && card.width <= 1024, "{} can't have a width of {}", card.model, card.width);
  if (card.model == "mobilenet_v2") return models::mobilenet_v2(classes, card.width);
  const auto channels = static_cast<int>(card.width);
  if (card.model == "thin_net") return models::thin_net(classes, channels);
  check(card.model.starts_with("airbench94"), "{} has no width", card.model);
  return models::airbench94(classes, channels, card.model.ends_with("_silu"));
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
  if (card.segments()) return {{kUNetKey, models::UNet(network, classes)}};
  return network;
}

std::string last_layer_of(const ModelCard& card) {
  if (card.model == kOnnxModel) return kOnnxHead;
  return card.segments() ? kDecoderHeadKey : models::architecture(card.model).head;
}

std::string head_of(const ModelCard& card) { return card.segments() ? kDecoderKey : last_layer_of(card); }

data::Metadata metadata_of(const Run& run, const std::string& trained) {
  const Recipe& recipe = run.recipe;
  const auto with_recipes = [&](data::Metadata metadata) {
    metadata.insert(recipe.metadata.begin(), recipe.metadata.end());
    return metadata;
  };
  if (!run.train_set.tensors().empty()) return with_recipes({{"model", recipe.name}});
  const Shape shape = run.train_set.shape();
  const data::Framing as_stored{.size = static_cast<int>(shape[2]), .channels = static_cast<int>(shape[1])};
  return with_recipes(to_metadata(
      ModelCard{.model = recipe.name,
                .width = recipe.width,
                .classes = run.train_set.classes(),
                .framing = recipe.framing.value_or(as_stored),
                .mean = recipe.transform.mean,
                .std = recipe.transform.std,
                .norm_eps = recipe.norm_eps,
                .predates_fingerprints = recipe.framing && recipe.framing->migration.splits_by_order,
                .trained = trained}));
}

bool names_onnx_file(const std::string& path) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::equal(std::filesystem::path(path).extension().string(), std::string(".onnx"), {},
                            lower) &&
         !is_folder(path);
}

std::function<Tensor(const Tensor&)> TrainedNetwork::frozen() const {
  if (!graph) return nn::optimize_for_inference(network, {.copy_weights = false});
  return [own = network](const Tensor& images) {
    const NoGrad no_grad;
    return nn::Sequential(own)(images);
  };
}

Pretrained pretrained_of(const nn::Sequential& network, const ModelCard& card) {
  return {
      network,      card.model,       card.classes,    card.framing,   {.mean = card.mean, .std = card.std},
      card.scoring, card.output_mean, card.output_std, card.segments()};
}

Weights::Weights(const std::string& source, const HubOptions& options) : path(source) {
  // A file whose name only looks like a published model's is still that file.
  const std::string local = is_hub_name(source) && !exists(source) ? download_model(source, options) : source;
  if (is_published_model(local)) {
    file = read_published_weights(local);
    return;
  }
  if (names_onnx_file(source)) {
    onnx_path = source;
    file.metadata = onnx_model().metadata;
    for (const auto& [name, value] : onnx_model().graph.initializers) {
      if (value.tensor.defined()) file.tensors.push_back({name, value.tensor});
    }
    return;
  }
  if (exists(source + kOnnxFile)) onnx_path = source + kOnnxFile;
  const std::string index = source + "/" + data::kShardIndex;
  if (is_folder(source)) path = exists(index) && !exists(source + kModelFile) ? index : source + kModelFile;
  file = data::load_weights(path);
}

const onnx::Model& Weights::onnx_model() const {
  check(!onnx_path.empty(),
        "{} needs its run's model.onnx, which a run writes when it finishes; name its folder", path);
  if (!onnx_model_) onnx_model_ = onnx::read_model(onnx_path);
  return *onnx_model_;
}

Graph Weights::frozen_graph(Device device) const {
  const Graph graph = onnx::make_graph(onnx_model(), onnx_path);
  return (device == Device::cpu ? graph : graph.to(device)).freeze();
}

ModelCard Weights::card_for_predicting(const std::string& model) const {
  ModelCard own = card(model);
  if (model.empty() && path == onnx_path) own.model = kOnnxModel;
  check(!model.empty() || own.model.empty() || own.model == kOnnxModel || is_in_library(own.model),
        "{} is for the model \"{}\", which isn't one of the library's; name a run's folder that has a "
        "model.onnx, "
        "which a run writes when it finishes, or add --model",
        path, own.model);
  return own;
}

ModelCard Weights::own_complete_card() const {
  ModelCard own = card_for_predicting();
  check(!own.model.empty() && own.framing.size > 0 && !own.mean.empty() && !own.std.empty(),
        "{} doesn't say {}", path,
        own.model == kOnnxModel ? "what its pictures are; wick convert adds that from its flags"
                                : "which model it is for, and what its input is");
  return own;
}

ModelCard Weights::card(const std::string& named_model, const std::string& usual_model) const {
  constexpr int64_t imagenet_classes = 1000;
  ModelCard card = card_in(file.metadata, path);
  if (named_model.empty() && !onnx_path.empty() && !is_in_library(card.model)) card.model = kOnnxModel;
  const std::string& model = named_model.empty() ? usual_model : named_model;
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

ModelCard shared_card(dist::Communicator& ranks, const std::string& source, const std::string& model,
                      const std::string& usual_model) {
  data::Metadata metadata;
  dist::fail_together(ranks, [&] {
    if (ranks.rank() != 0) return;
    metadata = to_metadata(is_published_model(source) ? read_published_card(source)
                                                      : Weights(source).card(model, usual_model));
  });
  return card_in(Json::parse(dist::broadcast_text(ranks, to_text(metadata))).get<data::Metadata>(), source);
}

int64_t Weights::classes_of(const std::string& head) const {
  const NamedTensor* found = head.empty() ? nullptr : find_wrapped(file.tensors, head + ".weight");
  return found == nullptr || found->tensor.dim() == 0 ? 0 : found->tensor.size(0);
}

void Weights::load_into(nn::Module& model, const std::string& left_alone) const {
  if (is_onnx_network(model)) return;
  if (left_alone == kDecoderKey) {
    if (classes_of(kDecoderHeadKey) > 0) return load_into(model, kDecoderHeadKey);
    auto& unet = model.get_submodule(kUNetKey).as<models::UNet>();
    return load_into(unet.encoder, unet.classifier_top);
  }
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
  // A graph's constants lie among its weights.
  std::erase_if(tensors, [&](const NamedTensor& entry) {
    return path == onnx_path && std::ranges::count(own, entry.name, &NamedTensor::name) == 0;
  });
  for (const auto& [name, tensor] : kept) tensors.push_back({name, tensor.clone()});
  try {
    model.load_state_dict(tensors);
  } catch (const Error& error) {
    fail("{}: {}{}", path, error.what(), advice_for(*this));
  }
}

TrainedNetwork Weights::make_classifier(ModelCard& complete_card, Device device) const {
  if (complete_card.model == kOnnxModel) {
    const Graph graph = frozen_graph(device);
    return {predicting_network(onnx_model(), graph, onnx_path, complete_card, device), graph};
  }
  const std::string head = last_layer_of(complete_card);
  const int64_t count = classes_of(head);
  if (count == 0)
    fail("{} isn't for {}: it has no {}.weight{}", path, complete_card.model, head, advice_for(*this));
  complete_card.number_classes(count, path);
  const SkipInitialization all_are_loaded;
  nn::Sequential network = make_network(complete_card, static_cast<int>(count));
  load_into(network);
  network.to(device).eval();
  return {network};
}

}  // namespace wick::trainer
