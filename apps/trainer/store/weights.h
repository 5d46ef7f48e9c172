#pragma once

// A model's file: its tensors, and what else it takes to use them.

#include <string>

#include <wick/apps/trainer/loop/run.h>
#include <wick/apps/trainer/pretrained.h>
#include <wick/apps/trainer/support/model_card.h>
#include <wick/data/weights.h>
#include <wick/layers/module.h>

namespace wick::trainer {

/// One of the library's networks, with fresh weights.
nn::Sequential make_network(const ModelCard& card, int classes);

/// The key of that network's last layer, which alone depends on the number of classes.
std::string last_layer_of(const ModelCard& card);
/// The key of the part that a classifier's weights can't fill for other classes: that layer, or a U-Net's
/// decoder.
std::string head_of(const ModelCard& card);

/// The metadata of a run's weights.
data::Metadata metadata_of(const Run& run, const std::string& trained);

/// A collective: the card of weights that only rank 0 needs to have. `model` is as for Weights::card().
ModelCard shared_card(dist::Communicator& ranks, const std::string& source, const std::string& model = "");

struct Weights {
  /// Reads a weights file, a run's folder, or a published model by its name or its folder.
  explicit Weights(const std::string& source, const HubOptions& options = {});

  /// Weights without a card are taken for torchvision's if they are ImageNet weights of the named `model`.
  ModelCard card(const std::string& model = "") const;

  /// The number of classes of the last layer, which is called `head`; 0 if there is no such layer.
  int64_t classes_of(const std::string& head) const;

  /// Loads strictly, but for the layer `left_alone` if one is named. If a wrapper has put a prefix before the
  /// model's keys, its other keys are passed over. An error says which of the library's models would fit.
  /// A U-Net takes its encoder from a classifier, and all but its last layer from another U-Net.
  void load_into(nn::Module& model, const std::string& left_alone = "") const;

  /// The card's network with these weights, in evaluation mode. Numbers the card's classes if it has none.
  nn::Sequential make_classifier(ModelCard& complete_card) const;

  std::string path;
  data::TensorFile file;
};

}  // namespace wick::trainer
