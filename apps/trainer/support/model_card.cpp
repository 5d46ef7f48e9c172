#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include <wick/apps/trainer/support/json.h>
#include <wick/apps/trainer/support/model_card.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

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

constexpr std::pair<const char*, std::vector<uint32_t> MaskCoding::*> kMaskLists[] = {
    {"mask_values", &MaskCoding::values},
    {"mask_palette", &MaskCoding::palette},
    {"mask_ignored", &MaskCoding::ignored}};

std::vector<double> numbers_in(const std::string& json) {
  return parse_as<std::vector<double>>(json, "a list of numbers");
}

double fraction_in(const std::string& json) {
  const double number = number_in(json);
  check(number >= 0 && number <= 1, "{} isn't from 0 to 1", number);
  return number;
}

}  // namespace

data::Metadata LayerSettings::to_metadata() const {
  data::Metadata metadata;
  for (const auto& [key, member] : kLayerSettings) {
    if (this->*member) metadata[key] = fmt::format("{}", *(this->*member));
  }
  return metadata;
}

void ModelCard::number_classes(int64_t count, const std::string& path) {
  check(classes.empty() || std::ssize(classes) == count, "{} names {} classes, but the model has {}", path,
        classes.size(), count);
  while (std::ssize(classes) < count) classes.push_back(std::to_string(classes.size()));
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
  if (!card.framing.migration.decodes_jpegs_with_stb) metadata["libjpeg"] = "true";
  if (card.framing.upright) metadata["upright"] = "true";
  if (card.framing.bicubic) metadata["bicubic"] = "true";
  if (card.framing.stretch) metadata["stretch"] = "true";
  if (card.framing.rounds_down) metadata["rounds_down"] = "true";
  if (card.framing.on_background) metadata["on_background"] = "true";
  if (card.framing.sample_bits != 16) metadata["sample_bits"] = std::to_string(card.framing.sample_bits);
  if (!card.predates_fingerprints) metadata["reading"] = "2";
  if (!card.trained.empty()) metadata["trained"] = card.trained;
  if (card.scoring != Scoring::softmax)
    metadata["scoring"] = kScoringNames[static_cast<size_t>(card.scoring)];
  if (!card.unsupported_dropout.empty()) metadata["unsupported_dropout"] = card.unsupported_dropout;
  if (!card.task.empty()) metadata["task"] = card.task;
  if (!card.output_mean.empty()) metadata["output_mean"] = to_text(card.output_mean);
  if (!card.output_std.empty()) metadata["output_std"] = to_text(card.output_std);
  for (const auto& [key, member] : kMaskLists) {
    if (!(card.masks.*member).empty()) metadata[key] = to_text(card.masks.*member);
  }
  metadata.merge(card.layers.to_metadata());
  return metadata;
}

ModelCard card_in(const data::Metadata& metadata, const std::string& path) {
  ModelCard card;
  // Other programs use some of these keys in their own ways.
  if (!metadata.contains("model") || !metadata.contains("classes")) return card;
  card.framing.upright = card.framing.on_background = false;
  card.framing.migration.decodes_jpegs_with_stb = !metadata.contains("libjpeg");
  card.predates_fingerprints = !metadata.contains("reading");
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
      if (key == "mean") card.mean = numbers_in(value);
      if (key == "std") card.std = numbers_in(value);
      if (key == "task") card.task = value;
      if (key == "output_mean") card.output_mean = numbers_in(value);
      if (key == "output_std") card.output_std = numbers_in(value);
      for (const auto& [name, member] : kMaskLists) {
        if (key == name) card.masks.*member = parse_as<std::vector<uint32_t>>(value, "a list of colours");
      }
    } catch (const Error& error) {
      fail("{} has a bad \"{}\" in its metadata: {}", path, key, error.what());
    }
  }
  for (const size_t size : {card.output_mean.size(), card.masks.values.size(), card.masks.palette.size()}) {
    check((size == 0 || size == card.classes.size()) && card.output_std.size() == card.output_mean.size(),
          "{} has lists in its metadata that don't fit its {} classes", path, card.classes.size());
  }
  return card;
}

}  // namespace wick::trainer
