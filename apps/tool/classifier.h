#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <wick/apps/tool/model_flags.h>
#include <wick/apps/trainer/settings.h>
#include <wick/apps/trainer/support/invocation.h>
#include <wick/data/dataset.h>
#include <wick/data/transform.h>
#include <wick/layers/layers.h>

namespace wick::tool {

/// The flags of the commands that use a trained model.
struct ClassifierFlags {
  /// The first is the positional RUN.
  std::vector<trainer::Flag> flags(trainer::Settings& settings);
  /// Those of them that say what a card would.
  std::vector<trainer::Flag> card_flags();

  std::string path;  ///< A run's folder, a weights file, or a published model.
  ModelFlags model;
  ViewsFlag views;
  std::string classes_file;
  int64_t batch_size = 64;
  bool json = false;
};

/// The model that some weights and the flags stand for, on the job's device.
struct ChosenModel : trainer::TrainedNetwork {
  trainer::ModelCard card;  ///< Complete, with the classes' numbers for names if they have no others.
  bool knows_names;
};
ChosenModel choose_model(const trainer::Weights& weights, const ClassifierFlags& flags,
                         const trainer::Invocation& job);

/// Says so if a graph's normalization is only a guess. `stored` is its own card.
void warn_of_guessed_normalization(const trainer::Invocation& job, const ModelFlags& flags,
                                   const trainer::ModelCard& stored, const trainer::ModelCard& complete);

/// A logit minus this is its class's log-probability.
double log_sum_exp(std::span<const double> logits);

/// A trained model, ready for pictures.
class Classifier {
 public:
  /// A collective, since a published model may have to be fetched.
  Classifier(const ClassifierFlags& flags, const trainer::Invocation& job);

  /// Complete, with the classes' numbers for names if they have no others.
  const trainer::ModelCard& card() const { return card_; }
  /// As the weights give it, whatever the flags say.
  const trainer::ModelCard& stored_card() const { return stored_card_; }
  bool knows_names() const { return knows_names_; }
  data::Transform normalization() const { return {.mean = card_.mean, .std = card_.std}; }

  /// The run's folder, the file or the published model that it came from.
  const std::string& source() const { return source_; }

  Device device() const { return device_; }

  /// For a batch that is framed and normalized. The result is on the CPU, and finite.
  Tensor outputs(const Tensor& images);
  /// Calls `use` with the output for each of this rank's samples. Rank r has r, r + ranks, and so on.
  void run_share(const data::Dataset& set, const trainer::Invocation& job, int64_t batch_size,
                 const std::function<void(int64_t index, const Tensor& output)>& use);

 private:
  std::string source_;
  Device device_;
  trainer::ModelCard stored_card_, card_;
  bool knows_names_;
  trainer::TestTimeAugmentation views_;
  std::optional<nn::Lambda> network_;
};

}  // namespace wick::tool
