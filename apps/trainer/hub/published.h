#pragma once

// A folder with a model as timm or transformers publishes it: a config.json, and weights under their keys.

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <string>

#include <wick/apps/trainer/support/model_card.h>

namespace wick::trainer {

bool is_published_model(const std::string& folder);

/// The file with the weights, or with their index; empty if there is none. `has(file)` says whether the
/// folder has one, and may fetch it for that.
std::string weights_file(const std::string& folder, const std::function<bool(const std::string&)>& has);

/// Throws, naming the architecture, unless wick has it.
ModelCard read_published_card(const std::string& folder);

/// The weights under wick's keys, with the card as their metadata.
data::TensorFile read_published_weights(const std::string& folder);

/// Renames, joins and reshapes a published model's tensors into those of wick's model of this name.
NamedTensors with_own_keys(const NamedTensors& published, const std::string& model);

/// timm's ImageNet models don't list their classes. This model's configuration has their names.
constexpr const char* kNamesOfImageNet = "hf:microsoft/resnet-50";
bool lacks_imagenet_names(const nlohmann::json& config);

}  // namespace wick::trainer
