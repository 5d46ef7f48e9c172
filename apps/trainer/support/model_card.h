#pragma once

// What it takes to use a model's weights, besides their tensors.

#include <cstdint>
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

/// How masks show a segmentation's classes. Colours are 0xRRGGBB, and a number counts as the grey of that
/// brightness.
struct MaskCoding {
  std::vector<uint32_t> values;   ///< Each class's.
  std::vector<uint32_t> palette;  ///< Each class's colour, if the values are indices into a palette.
  std::vector<uint32_t> ignored;  ///< The value of pixels that have no class, if there is one.
};

inline constexpr const char* kSegmentation = "segmentation";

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
  /// What wick train's --task was. It is empty for classification, and for all other programs' weights.
  std::string task;
  /// For regression: each estimate is its output times the deviation, plus the mean.
  std::vector<double> output_mean, output_std;
  MaskCoding masks;

  /// Whether the network is a U-Net, of which `model` is the encoder.
  bool segments() const { return task == kSegmentation; }
  /// Calls the classes by their numbers if they have no names. Throws if it names another count of them.
  void number_classes(int64_t count, const std::string& path);
};

data::Metadata to_metadata(const ModelCard& card);
/// Throws, naming the file, if wick's keys are malformed.
ModelCard card_in(const data::Metadata& metadata, const std::string& path);

}  // namespace wick::trainer
