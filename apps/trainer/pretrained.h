#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include <wick/data/images/image.h>
#include <wick/data/transform.h>
#include <wick/layers/sequential.h>

namespace wick::trainer {

struct HubOptions {
  bool offline = false;  ///< Uses only the cache, as the variable HF_HUB_OFFLINE also asks.
  bool quiet = false;    ///< Otherwise a download shows its progress on standard error.
  const std::atomic<bool>* cancelled = nullptr;  ///< Another thread may end a download with it.
};

/// Brings `hf:OWNER/NAME` or `hf:OWNER/NAME@REVISION` into the cache that Hugging Face's own client uses, and
/// returns the folder of its files. Processes that share the cache take turns.
///
/// As for that client, the cache is HF_HUB_CACHE, or else `hub` in HF_HOME, and HF_ENDPOINT names another
/// server. The token from HF_TOKEN or HF_TOKEN_PATH goes only to that server, and not at all with
/// HF_HUB_DISABLE_IMPLICIT_TOKEN=1. With HF_HUB_OFFLINE=1 or TRANSFORMERS_OFFLINE=1, or when the hub gives no
/// answer, only the cache is used. SSL_CERT_FILE, SSL_CERT_DIR, CURL_CA_BUNDLE and REQUESTS_CA_BUNDLE all
/// name certificates to trust.
///
/// A download goes on where it broke off, and a file gets its name only once it has the hub's checksum. When
/// the hub asks for a pause and the model isn't cached, this waits for up to ten minutes, up to three times.
std::string download_model(const std::string& name, const HubOptions& options = {});

/// What turns a model's logits into its scores.
enum class Scoring : uint8_t {
  softmax,  ///< A picture has one of the classes.
  sigmoid,  ///< Each class applies or doesn't, whatever the others do.
  none,     ///< The model estimates numbers, and the logits are those.
};

/// A trained model of pictures, with all that it takes to use it.
struct Pretrained {
  nn::Sequential model;  ///< On the CPU, in evaluation mode.
  std::string architecture;
  std::vector<std::string> classes;  ///< Their numbers, if they have no names.
  data::Framing framing;             ///< These two are for data::load_images().
  data::Transform transform;
  Scoring scoring = Scoring::softmax;
  /// For a regression that wick has trained: each estimate is its output times the deviation, plus the mean.
  std::vector<double> output_mean = {}, output_std = {};
  /// Whether it is a models::UNet, whose logits are [N, classes, H, W]. See models::predicted_mask().
  bool segments = false;

  /// The probabilities or the estimates for the model's output, as the publisher's own pipeline gives them.
  Tensor scores(const Tensor& logits) const;
};

/// Takes a name for download_model(), a folder of such a model's files, a run's folder or weights, or an
/// ONNX file with wick's card. A model that comes from a graph is frozen, and stays on the CPU.
///
/// A published model may be one of timm's that models::architectures() has, but no port from TensorFlow, or
/// transformers' ResNet, ConvNeXt or ViT in those sizes. A setting that changes a result is followed, or
/// refused by name. A model that asks for dropout where wick's has none trains only with --no-dropout. timm's
/// ImageNet models don't list their classes, so those names come from the configuration of
/// microsoft/resnet-50.
///
/// The scores are a sigmoid if the model has one label or its problem_type is multi_label_classification, the
/// outputs as they are for a regression, and otherwise a softmax.
Pretrained load_pretrained(const std::string& source, const HubOptions& options = {});

}  // namespace wick::trainer
