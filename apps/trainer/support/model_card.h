#pragma once

// What it takes to use a model's weights, besides their tensors.

#include <optional>
#include <string>
#include <vector>

#include <wick/apps/trainer/pretrained.h>
#include <wick/data/images/image.h>
#include <wick/data/weights.h>

namespace wick::trainer {

/// Where a publisher's layers differ from wick's, which are torchvision's. What is absent doesn't differ.
struct LayerSettings {
  std::optional<double> last_norm_eps, norm_momentum, dropout;
  std::optional<double> stochastic_depth;  ///< What the blocks' rates rise to.

  data::Metadata to_metadata() const;
};

/// The metadata of model.safetensors. What a file doesn't say is empty or 0.
struct ModelCard {
  std::string model;
  double width = 0;  ///< Only for models that have one.
  std::vector<std::string> classes;
  data::Framing framing = {.size = 0, .channels = 0};
  std::vector<double> mean, std;
  double norm_eps = 0;  ///< Of all its normalizations, if that isn't the architecture's own.
  LayerSettings layers;
  Scoring scoring = Scoring::softmax;
  /// A publisher's setting, as KEY=VALUE, that drops values in training where wick's model can't.
  std::string unsupported_dropout;
  /// Whether its run began before wick knew pictures by their content, as weights without "reading" did.
  /// store/migration.h says what follows from that.
  bool predates_fingerprints = false;
  /// The pictures from folders that it has learned from, as data::fingerprints_as_text() gives them.
  std::string trained;
};

data::Metadata to_metadata(const ModelCard& card);
/// Throws, naming the file, if wick's keys are malformed.
ModelCard card_in(const data::Metadata& metadata, const std::string& path);

}  // namespace wick::trainer
