#pragma once

// The part that multi-label, regression and segmentation share: each picture has a tensor for a target.

#include <functional>
#include <string>
#include <vector>

#include <wick/apps/tool/targets/targets.h>
#include <wick/apps/tool/tasks/task_kind.h>
#include <wick/apps/trainer/metrics.h>

namespace wick::tool {

/// One of a task's metrics, as training records it and `wick eval` prints it.
struct Figure {
  std::string name;
  trainer::MetricSums metric;
  /// Whether the sums are [k, classes], and one class's column of them gives that class's value.
  bool by_class = true;
};

/// A figure whose value is the mean over the classes of a function of each one's sums. A class for which that
/// is NaN is left out.
Figure mean_over_classes(std::string name, const std::vector<Tensor>& sums,
                         double (*of_class)(const std::vector<double>& sums));

/// How outputs are held against targets. Both are batches, on the device that it was made for.
struct Comparison {
  std::function<Tensor(const Tensor& outputs, const Tensor& targets)> loss;
  std::function<std::vector<Figure>(const Tensor& outputs, const Tensor& targets)> figures;
};

/// A test picture, with what the model made of it. The tensors are on the CPU.
struct JudgedPicture {
  std::string path;
  Tensor output, target;
};

class TargetKind : public TaskKind {
 public:
  trainer::RunData read_sets(trainer::Invocation& job, trainer::Recipe& recipe,
                             trainer::ModelCard& card) const final;
  Findings score(const trainer::Invocation& job, Classifier& model, int64_t batch_size,
                 bool is_runs_own) const final;

  /// Surveys the settings' folder. The card keeps its classes if they suit the targets, and otherwise gets
  /// theirs. `warn` is told of the files that --skip-bad leaves out.
  virtual Targets find_targets(const trainer::Settings& settings, trainer::ModelCard& card,
                               const std::function<void(const std::string&)>& warn) const = 0;
  /// Completes the card from the training pictures.
  virtual void learn_from(const data::Names& /*pictures*/, const Targets& /*targets*/,
                          trainer::ModelCard& /*card*/) const {}
  virtual Comparison comparison(const trainer::ModelCard& card, Device device) const = 0;

  /// For the report: the target and then the model's answer. It may also draw them into the picture.
  virtual Html caption(const JudgedPicture& judged, const trainer::ModelCard& card) const = 0;
  virtual data::Image illustrate(data::Image picture, const JudgedPicture& /*judged*/,
                                 const trainer::ModelCard& /*card*/) const {
    return picture;
  }
  /// Further cards on all test pictures. It isn't called for masks, which are too large to keep.
  virtual Html draw_all(const std::vector<JudgedPicture>& /*all*/, const trainer::ModelCard& /*card*/) const {
    return {};
  }

 protected:
  /// Throws a UsageError unless the data is an image folder.
  static void require_folder(const trainer::Settings& settings, const trainer::ModelCard& card);
};

}  // namespace wick::tool
