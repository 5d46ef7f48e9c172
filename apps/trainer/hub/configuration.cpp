// From timm's or transformers' configuration to a model's card.
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <regex>

#include <wick/apps/trainer/hub/published.h>
#include <wick/apps/trainer/hub/repository.h>
#include <wick/data/formats/json_file.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/models/catalog.h>

namespace wick::trainer {
namespace {

using Config = nlohmann::json;
using data::member;

/// wick's name for one of timm's architectures, or an empty text.
std::string from_timm_name(const std::string& name) {
  static const std::map<std::string, std::string> renamed = {{"mobilenetv3_small_100", "mobilenet_v3_small"},
                                                             {"mobilenetv3_large_100", "mobilenet_v3_large"},
                                                             {"vit_base_patch16_224", "vit_b_16"},
                                                             {"vit_base_patch32_224", "vit_b_32"},
                                                             {"vit_large_patch16_224", "vit_l_16"},
                                                             {"vit_large_patch32_224", "vit_l_32"},
                                                             {"vit_huge_patch14_224", "vit_h_14"}};
  if (renamed.contains(name)) return renamed.at(name);
  const bool is_alike = name.find("resne") != std::string::npos || name.starts_with("convnext_") ||
                        name.starts_with("efficientnet_b");
  return is_alike && std::ranges::count(models::architectures(), name, &models::Architecture::name) > 0 ? name
                                                                                                        : "";
}

/// Whether each of the wanted settings is absent or has that value.
bool agrees(const Config& config, const Config& wanted) {
  return std::ranges::all_of(wanted.items(), [&](const auto& item) {
    return config.value(item.key(), item.value()) == item.value();
  });
}

/// The same for transformers, where the sizes tell. A setting that is absent has the first size's value.
std::string from_transformers_sizes(const Config& config) {
  static const Config families = Config::parse(R"({
    "resnet": [
      {"hidden_act": "relu", "embedding_size": 64, "downsample_in_first_stage": false, "downsample_in_bottleneck": false,
       "depths": [3, 4, 6, 3], "layer_type": "bottleneck", "hidden_sizes": [256, 512, 1024, 2048], "name": "resnet50"},
      {"depths": [3, 4, 23, 3], "name": "resnet101"},
      {"depths": [3, 8, 36, 3], "name": "resnet152"},
      {"depths": [2, 2, 2, 2], "layer_type": "basic", "hidden_sizes": [64, 128, 256, 512], "name": "resnet18"},
      {"layer_type": "basic", "hidden_sizes": [64, 128, 256, 512], "name": "resnet34"}],
    "convnext": [
      {"hidden_act": "gelu", "patch_size": 4, "depths": [3, 3, 9, 3], "hidden_sizes": [96, 192, 384, 768], "name": "convnext_tiny"},
      {"depths": [3, 3, 27, 3], "name": "convnext_small"},
      {"depths": [3, 3, 27, 3], "hidden_sizes": [128, 256, 512, 1024], "name": "convnext_base"},
      {"depths": [3, 3, 27, 3], "hidden_sizes": [192, 384, 768, 1536], "name": "convnext_large"}],
    "vit": [
      {"hidden_act": "gelu", "image_size": 224, "qkv_bias": true, "patch_size": 16, "hidden_size": 768,
       "num_hidden_layers": 12, "num_attention_heads": 12, "intermediate_size": 3072, "name": "vit_b_16"},
      {"patch_size": 32, "name": "vit_b_32"},
      {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096, "name": "vit_l_16"},
      {"patch_size": 32, "hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096,
       "name": "vit_l_32"},
      {"patch_size": 14, "hidden_size": 1280, "num_hidden_layers": 32, "num_attention_heads": 16, "intermediate_size": 5120,
       "name": "vit_h_14"}]})");
  const Config sizes = families.value(member<std::string>(config, "model_type", ""), Config::array());
  for (const Config& size : sizes) {
    Config wanted = sizes[0];
    Config given = sizes[0];
    wanted.update(size);
    given.update(config);
    given.erase("name");
    if (agrees(given, wanted)) return size["name"];
  }
  return "";
}

void refuse_unless(bool known, const std::string& what) {
  check(known,
        "wick doesn't have {}. It has the usual sizes of ResNet, ConvNeXt and ViT, and from timm also "
        "ResNeXt, wide ResNet, MobileNetV3 and EfficientNet",
        what);
}

/// Takes a list, or an object whose keys are the classes' numbers.
std::vector<std::string> class_names(const Config& labels) {
  std::vector<std::string> names;
  for (size_t label = 0; label < labels.size(); ++label) {
    const std::string key = std::to_string(label);
    const Config name = labels.is_array() ? labels[label] : labels.contains(key) ? labels[key] : Config();
    check(name.is_string(), "it lists {} classes, but has no name for class {}", labels.size(), label);
    names.push_back(name);
  }
  return names;
}

/// JSON's own conversion would wrap or cut any other number.
int whole_number(const Config& number) {
  check(number.is_number() && number >= 0 && number <= 1'000'000 && number == number.get<int>(),
        "{} isn't a whole number from 0 to 1000000", number.dump());
  return number;
}

/// The side that pictures are resized to, for a crop that takes this share of it.
int side_before_crop(int size, double share) {
  check(size > 0 && size <= 4096 && share >= 0.1 && share <= 1,
        "a size of {} with a crop_pct of {} makes no sense", size, share);
  return static_cast<int>(size / share);
}

/// transformers saves a setting that has its default as null.
Config without_nulls(Config config) {
  std::erase_if(config.get_ref<Config::object_t&>(), [](const auto& item) { return item.second.is_null(); });
  return config;
}

/// For settings that would change which weights count, or how they are read.
void refuse_keys(const Config& config, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    const Config value = config.value(key, Config());
    check(value.empty() || value == 0, "wick can't follow its {}", key);
  }
}

/// Takes the rates of dropout and of stochastic depth among a publisher's settings. Without any, timm and
/// transformers drop nothing, while torchvision's models do.
void take_drop_rates(const Config& settings, ModelCard& card) {
  const bool has_dropout = card.model.starts_with("mobilenet") || card.model.starts_with("efficientnet");
  if (has_dropout) card.layers.dropout = 0;
  if (has_dropout || card.model.starts_with("convnext")) card.layers.stochastic_depth = 0;
  for (const auto& [key, value] : settings.items()) {
    if (key.find("drop") == std::string::npos || !value.is_number() || value == 0) continue;
    if (key == "drop_rate" && card.layers.dropout) {
      card.layers.dropout = value.get<double>();
    } else if (key == "drop_path_rate" && card.layers.stochastic_depth) {
      card.layers.stochastic_depth = value.get<double>();
    } else {
      card.unsupported_dropout = key + "=" + value.dump();
    }
  }
}

/// As transformers' pipeline chooses it.
Scoring scoring_of(const Config& config, const ModelCard& card) {
  const auto problem = member<std::string>(config, "problem_type", "");
  if (problem == "regression") return Scoring::none;
  const bool has_one_label = card.classes.empty()
                                 ? config.value("num_labels", config.value("num_classes", Config())) == 1
                                 : card.classes.size() == 1;
  if (problem == "multi_label_classification" || has_one_label) return Scoring::sigmoid;
  check(problem.empty() || problem == "single_label_classification", "wick doesn't know the problem_type {}",
        problem);
  return Scoring::softmax;
}

ModelCard timm_card(const Config& config) {
  const auto name = member<std::string>(config, "architecture");
  ModelCard card{.model = from_timm_name(name)};
  refuse_unless(!card.model.empty(), "timm's architecture " + name);
  // Besides these, only arguments that don't change a prediction may be given.
  const Config usual = {
      {"global_pool", name.starts_with("vit") ? "token" : "avg"}, {"in_chans", 3}, {"img_size", {224, 224}}};
  const Config arguments = config.value("model_args", Config::object());
  for (const auto& [key, value] : arguments.items()) {
    refuse_unless(key == "num_classes" || (key == "img_size" && value == 224) ||
                      key.find("drop") != std::string::npos || usual.value(key, Config()) == value,
                  fmt::format("timm's {} with other arguments, such as {}={}", name, key, value.dump()));
  }
  refuse_unless(agrees(config, usual), "timm's " + name + " with another pooling");
  if (name.starts_with("mobilenet") || name.starts_with("efficientnet")) {
    card.norm_eps = 1e-5;
    card.layers.norm_momentum = 0.1;
  }
  take_drop_rates(arguments, card);

  const Config input = without_nulls(config.value("pretrained_cfg", config));
  refuse_keys(input, {"hf_hub_filename", "label_offset"});
  std::vector<int> shape;
  for (const Config& size : input.at("input_size")) shape.push_back(whole_number(size));
  const auto filter = member<std::string>(input, "interpolation", "bicubic");
  const auto mode = member<std::string>(input, "crop_mode", "center");
  check(shape.size() == 3 && shape[0] == 3 && shape[1] == shape[2], "its input isn't a square RGB picture");
  check((filter == "bicubic" || filter == "bilinear") && (mode == "center" || mode == "squash"),
        "wick can't prepare pictures with the interpolation {} and the crop_mode {}", filter, mode);
  card.framing = {shape[1], side_before_crop(shape[1], member(input, "crop_pct", 0.875)), 3,
                  filter == "bicubic", mode == "squash"};
  card.mean = member<std::vector<double>>(input, "mean");
  card.std = member<std::vector<double>>(input, "std");

  card.classes = class_names(config.value(
      "label_names",
      input.value("label_names", input.value("labels", config.value("id2label", Config::array())))));
  const Config descriptions = config.value("label_descriptions", Config::object());
  for (std::string& label : card.classes) label = descriptions.value(label, label);
  return card;
}

/// A size is a number, or an object with the shorter side or with both.
int side_in(const Config& size) {
  if (size.is_number()) return whole_number(size);
  const Config sides = without_nulls(size);
  const Config side = sides.value("height", sides.value("shortest_edge", Config()));
  check(sides == Config{{"shortest_edge", side}} || sides == Config{{"height", side}, {"width", side}},
        "wick can't prepare pictures of the size {}", size.dump());
  return whole_number(side);
}

/// What the processor in a preprocessor_config.json does before it normalizes.
data::Framing transformers_framing(const Config& input, bool is_vit) {
  const std::string processor =
      member(input, "image_processor_type",
             member<std::string>(input, "feature_extractor_type", is_vit ? "ViT" : "ConvNext"));
  const auto require = [&](bool condition) {
    check(condition, "wick can't prepare pictures as its preprocessor_config.json says, for a {}", processor);
  };
  require(std::regex_match(processor.substr(0, 64),
                           std::regex("(ViT|ConvNext)(FeatureExtractor|ImageProcessor(Fast|Pil)?)?")));
  const bool is_convnext = processor.starts_with("ConvNext");
  const Config size = input.value("size", Config(is_convnext ? 384 : 224));
  const int side = side_in(size);
  const bool is_square = size.is_number() ? member(input, "default_to_square", !is_convnext)
                                          : without_nulls(size).contains("height");
  const int filter = whole_number(input.value("resample", Config(is_convnext ? 3 : 2)));
  const bool crops = member(input, "do_center_crop", false);
  const int crop = crops ? side_in(input.at("crop_size")) : side;
  require((filter == 2 || filter == 3) && agrees(input, {{"do_resize", true}, {"do_rescale", true}}) &&
          crop > 0 && crop <= side && (is_convnext ? !is_square : is_square || crops) &&
          !(member(input, "do_pad", false) && input.contains("pad_size")));

  // ConvNeXt's processor stretches large pictures, and crops small ones itself. Each crop rounds down, so two
  // equal one only if the second has nothing to round.
  const bool crops_first = is_convnext && side < 384;
  require(!crops_first || (side - crop) % 2 == 0);
  return {.size = crop,
          .resize = side_before_crop(side, crops_first ? member(input, "crop_pct", 0.875) : 1),
          .bicubic = filter == 3,
          .stretch = is_convnext ? !crops_first : is_square,
          .rounds_down = true};
}

ModelCard transformers_card(const Config& config, const std::string& folder) {
  ModelCard card{.model = from_transformers_sizes(config)};
  const auto type = member<std::string>(config, "model_type", "");
  check(!type.empty(), "it has neither timm's \"architecture\" nor transformers' \"model_type\"");
  const std::vector<std::string> heads = member(config, "architectures", std::vector<std::string>());
  refuse_unless(!card.model.empty() && agrees(config, {{"num_channels", 3}, {"num_stages", 4}}),
                fmt::format("this architecture of transformers: {}{}", type,
                            heads.empty() ? "" : " (" + heads[0] + ")"));
  const bool is_vit = type == "vit";
  if (is_vit) card.norm_eps = member(config, "layer_norm_eps", 1e-12);
  if (type == "convnext") card.layers.last_norm_eps = member(config, "layer_norm_eps", 1e-12);
  if (type != "resnet") take_drop_rates(config, card);
  card.classes = class_names(config.value("id2label", Config::array()));

  const Config input = without_nulls(data::read_object(folder + "/preprocessor_config.json"));
  card.framing = transformers_framing(input, is_vit);

  // wick divides bytes by 255, and any other factor can go into the mean and the deviation.
  const double unit = member(input, "rescale_factor", 1 / 255.0) * 255;
  const auto per_channel = [&](const char* key, double otherwise) {
    const Config given =
        member(input, "do_normalize", true) ? input.value(key, Config(0.5)) : Config(otherwise);
    std::vector<double> values =
        given.is_number() ? std::vector<double>{given} : member<std::vector<double>>(input, key);
    for (double& value : values) value /= unit;
    return values;
  };
  card.mean = per_channel("image_mean", 0);
  card.std = per_channel("image_std", 1);
  return card;
}

}  // namespace

bool lacks_imagenet_names(const Config& config) {
  const Config tag = config.contains("pretrained_cfg") && config["pretrained_cfg"].is_object()
                         ? config["pretrained_cfg"].value("tag", Config())
                         : Config();
  return config.value("label_names", Config()).is_null() && config.value("num_classes", Config()) == 1000 &&
         tag.is_string() && tag.get<std::string>().find("in1k") != std::string::npos;
}

ModelCard read_published_card(const std::string& folder) {
  const Config config = without_nulls(data::read_object(folder + "/config.json"));
  ModelCard card;
  try {
    card = config.contains("architecture") ? timm_card(config) : transformers_card(config, folder);
    card.scoring = scoring_of(config, card);
    refuse_keys(config, {"quantization_config", "transformers_weights"});
  } catch (const std::exception& error) {
    fail("{}/config.json: {}", folder, error.what());
  }
  card.framing.on_background = false;  // timm and transformers drop alpha.
  if (!lacks_imagenet_names(config)) return card;
  try {
    const Repository names(kNamesOfImageNet, {.offline = true});
    card.classes = class_names(data::read_object(names.folder() + "/config.json").at("id2label"));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the classes then go by their numbers.
  }
  return card;
}

}  // namespace wick::trainer
