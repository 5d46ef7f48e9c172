// One class for each picture.
#include <wick/apps/tool/evaluation.h>
#include <wick/apps/tool/report/mistakes.h>
#include <wick/apps/tool/tasks/guesses.h>
#include <wick/apps/trainer/cli/earlier_run.h>
#include <wick/apps/trainer/console/log_fields.h>

namespace wick::tool {
namespace {

double mean_loss(const EvalResult& result) {
  double sum = 0;
  for (const Prediction& prediction : result.predictions) sum += prediction.loss;
  return sum / static_cast<double>(result.predictions.size());
}

data::Names accuracy_lines(const EvalResult& result, const std::string& data_name) {
  const int64_t total = std::ssize(result.predictions);
  data::Names lines = {
      fmt::format("The test set of {}, with a loss of {:.4f}", data_name, mean_loss(result))};
  const auto add_row = [&](int64_t right, int64_t among, const std::string& name) {
    lines.push_back(fmt::format("{:7.2f}% {:>13}  {}", trainer::percent(right, among),
                                fmt::format("{}/{}", right, among), name));
  };
  lines.insert(lines.end(), result.notes.begin(), result.notes.end());
  add_row(result.right(), total, "right");
  if (result.classes.size() > 5) add_row(result.right(5), total, "among the first five guesses");
  lines.emplace_back("By class");
  const std::vector<EvalResult::Tally> tallies = result.by_class();
  for (size_t label = 0; label < tallies.size(); ++label) {
    if (tallies[label].total > 0) add_row(tallies[label].right, tallies[label].total, result.classes[label]);
  }
  return lines;
}

trainer::Json accuracy_json(const EvalResult& result) {
  trainer::Json classes = trainer::Json::array();
  for (const auto& [right, total] : result.by_class())
    classes.push_back({{"class", result.classes[classes.size()]}, {"correct", right}, {"total", total}});
  return {{"loss", mean_loss(result)},
          {"correct", result.right()},
          {"top5_correct", result.right(5)},
          {"total", result.predictions.size()},
          {"left_out", result.left_out},
          {"notes", result.notes},
          {"classes", classes}};
}

class ClassificationKind final : public TaskKind {
 public:
  trainer::Goal goal() const override { return {}; }

  trainer::RunData read_sets(trainer::Invocation& job, trainer::Recipe& recipe,
                             trainer::ModelCard& card) const override {
    recipe.known_classes = card.classes;
    recipe.metadata = card.layers.to_metadata();
    recipe.lines.epoch =
        "Epoch {epoch}/{epochs}: training loss {train_loss:.4f}, {held_out} loss {test_loss:.4f}, "
        "accuracy {correct}/{total} ({test_percent:.2f}%)";
    trainer::RunData sets = read_job_data(job, recipe);
    if (!trainer::labels_among(card.classes, sets.train.classes())) card.classes = sets.train.classes();
    return sets;
  }

  Findings score(const trainer::Invocation& job, Classifier& model, int64_t batch_size,
                 bool is_runs_own) const override {
    const EvalResult result = evaluate(job, model, batch_size, is_runs_own);
    return {accuracy_lines(result, data_name(job.settings)), accuracy_json(result),
            [result](int64_t pictures, const PathShortener& shorten) {
              return draw_mistakes(result, pictures, shorten);
            }};
  }

  Answer answer(const Question& question, const Tensor& output,
                const trainer::ModelCard& card) const override {
    const Answer top = list_guesses(ranked_guesses(output, card), question.top, card);
    return {top.text, {{"top", top.json}}};
  }
};

}  // namespace

const TaskKind& classification_kind() {
  static const ClassificationKind kind;
  return kind;
}

}  // namespace wick::tool
