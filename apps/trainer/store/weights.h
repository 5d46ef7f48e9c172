#pragma once

// A model's file: its tensors, and what else it takes to use them.

#include <functional>
#include <optional>
#include <string>

#include <wick/apps/trainer/loop/run.h>
#include <wick/apps/trainer/pretrained.h>
#include <wick/apps/trainer/support/model_card.h>
#include <wick/core/graph/graph.h>
#include <wick/data/onnx/model.h>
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

/// A collective: the card of weights that only rank 0 needs to have. The models are as for Weights::card().
ModelCard shared_card(dist::Communicator& ranks, const std::string& source, const std::string& model = "",
                      const std::string& usual_model = "");

bool names_onnx_file(const std::string& path);

/// A trained network. If its model is an ONNX file's, that is already frozen, and comes with it.
struct TrainedNetwork {
  nn::Sequential network;
  std::optional<Graph> graph;

  /// The network as a frozen function, which threads may share.
  std::function<Tensor(const Tensor&)> frozen() const;
};

Pretrained pretrained_of(const nn::Sequential& network, const ModelCard& card);

struct Weights {
  /// Reads a weights file, an ONNX file, a run's folder, or a published model by its name or its folder.
  explicit Weights(const std::string& source, const HubOptions& options = {});

  /// Unless a model is named, one that the library lacks is called kOnnxModel if there is a graph of it.
  /// Other weights without a card are taken for torchvision's if they are ImageNet weights of the named
  /// model, or else of the usual one.
  ModelCard card(const std::string& named_model = "", const std::string& usual_model = "") const;
  /// The same, but an ONNX file predicts with its own graph even if the library has its model.
  ModelCard card_for_predicting(const std::string& model = "") const;

  /// That card, for a program that has no flags. Throws unless it says all that predicting needs.
  ModelCard own_complete_card() const;

  /// The model in the ONNX file, or in the run's.
  const onnx::Model& onnx_model() const;
  /// That as a frozen graph.
  Graph frozen_graph(Device device) const;

  /// The number of classes of the last layer, which is called `head`; 0 if there is no such layer.
  int64_t classes_of(const std::string& head) const;

  /// Loads strictly, but for the layer `left_alone` if one is named. If a wrapper has put a prefix before the
  /// model's keys, its other keys are passed over. An error says which of the library's models would fit.
  /// A U-Net takes its encoder from a classifier, and all but its last layer from another U-Net.
  void load_into(nn::Module& model, const std::string& left_alone = "") const;

  /// The card's network with these weights, in evaluation mode. Numbers the card's classes if it has none.
  TrainedNetwork make_classifier(ModelCard& complete_card, Device device) const;

  std::string path;
  data::TensorFile file;
  std::string onnx_path;  ///< Empty if there is no such file.

 private:
  mutable std::optional<onnx::Model> onnx_model_;  ///< A run's is read only if it is needed.
};

}  // namespace wick::trainer
