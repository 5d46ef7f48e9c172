#pragma once

// What differs between the things that `wick train --task` can learn. The commands know only this interface.

#include <nlohmann/json.hpp>

#include <functional>
#include <string>
#include <vector>

#include <wick/apps/tool/classifier.h>
#include <wick/apps/tool/report/html.h>
#include <wick/apps/tool/report/path_shortener.h>
#include <wick/apps/trainer/datasets/load_data.h>
#include <wick/apps/trainer/support/json.h>

namespace wick::tool {

/// How a model did on a test set, in the three forms that the tool shows.
struct Findings {
  std::vector<std::string> lines;
  trainer::Json json;
  /// The report's cards, with that many of the worst pictures. It needs the model, and one rank.
  std::function<Html(int64_t pictures, const PathShortener& shorten)> draw;
};

/// A picture that `wick predict` was given.
struct Question {
  std::string file;
  std::string mask_file;  ///< Where a task that writes a picture puts it.
  int64_t top;
  double threshold;
};

struct Answer {
  std::string text;
  trainer::Json json;  ///< An object.
};

class TaskKind {
 public:
  virtual ~TaskKind() = default;

  /// The figure by which a run's epochs are compared, and which stands for its result in a list.
  virtual trainer::Goal goal() const = 0;
  /// Sets what the task decides about the model and its input. Throws a UsageError if it can't have them.
  virtual void complete(trainer::ModelCard& /*card*/) const {}

  /// About how many updates a new head needs.
  virtual int64_t fine_tuning_steps() const { return 120; }
  /// Whether answer() writes each picture's `mask_file`.
  virtual bool writes_masks() const { return false; }

  /// A collective that reads a run's sets, and gives the recipe its task. The card comes with the classes of
  /// the first weights, and keeps them only if they suit the data.
  virtual trainer::RunData read_sets(trainer::Invocation& job, trainer::Recipe& recipe,
                                     trainer::ModelCard& card) const = 0;

  /// A collective on the test set that the job's settings name, without the pictures that the model trained
  /// on. `is_runs_own` says that the settings are those of the model's run.
  virtual Findings score(const trainer::Invocation& job, Classifier& model, int64_t batch_size,
                         bool is_runs_own) const = 0;

  /// What the model's output for one picture says. The output is on the CPU.
  virtual Answer answer(const Question& question, const Tensor& output,
                        const trainer::ModelCard& card) const = 0;
};

inline constexpr const char* kClassification = "classification";

const TaskKind& classification_kind();
const TaskKind& multi_label_kind();
const TaskKind& regression_kind();
const TaskKind& segmentation_kind();

/// The words that --task takes.
std::vector<std::string> task_names();
/// The `given` word, or else the task that the names in the settings' folder leave no doubt about, if any.
std::string task_of_data(const trainer::Settings& settings, const std::string& given);
/// A card without a task is for classification. Throws for an unknown name.
const TaskKind& task_named(const std::string& name);

}  // namespace wick::tool
