#pragma once

// A model of pictures that is known only as an ONNX graph, for predicting and for fine-tuning.

#include <string>

#include <wick/apps/trainer/support/model_card.h>
#include <wick/core/graph/graph.h>
#include <wick/data/onnx/model.h>
#include <wick/layers/models/catalog.h>

namespace wick::trainer {

/// What a card calls such a model, and the key of its last layer while it is fine-tuned.
inline constexpr const char *kOnnxModel = "onnx", *kOnnxHead = "last_layer";

/// The pictures that a graph takes, in the catalog's terms. The size is 0 if it is free. Throws unless its
/// one input is a batch of square pictures, whose channels come first or last.
models::Architecture architecture_of(const onnx::Model& model, const std::string& path);

/// A network from pictures [N, C, H, W] to logits, as the library's are, whatever the graph's batch size and
/// order of channels are, and even if it ends in a softmax or a sigmoid. Sets the card's number of classes,
/// and the scoring if the file doesn't say it.
nn::Sequential predicting_network(const onnx::Model& model, const Graph& graph, const std::string& path,
                                  ModelCard& card, Device device);

/// A network that can be trained: the graph up to its last layer, and a linear layer. Unless that is new, it
/// has the graph's weights.
nn::Sequential tunable_network(onnx::Model model, const std::string& path, const ModelCard& card, int classes,
                               bool new_head, Device device);

/// Whether a module was made by one of those two, and so has its weights.
bool is_onnx_network(const nn::Module& module);

}  // namespace wick::trainer
