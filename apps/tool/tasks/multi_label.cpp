// Any number of labels for each picture.
#include <algorithm>
#include <cmath>

#include <wick/apps/tool/targets/table_targets.h>
#include <wick/apps/tool/tasks/guesses.h>
#include <wick/apps/tool/tasks/target_kind.h>
#include <wick/core/ops/losses.h>

namespace wick::tool {
namespace {

/// A label's sums are the pictures that rightly got it, all that got it, and all that have it.
std::vector<Figure> label_figures(const Tensor& logits, const Tensor& targets) {
  using Sums = const std::vector<double>&;
  const Tensor given = logits.gt(0).to(DType::float32);
  const std::vector sums = {(given * targets).sum(0), given.sum(0), targets.sum(0)};
  const Tensor all_right = given.eq(targets).all(1).to(DType::float32);
  return {mean_over_classes("f1", sums, [](Sums of) { return 2 * of[0] / (of[1] + of[2]); }),
          mean_over_classes("precision", sums, [](Sums of) { return of[0] / (of[1] > 0 ? of[1] : of[2]); }),
          mean_over_classes("recall", sums, [](Sums of) { return of[0] / (of[2] > 0 ? of[2] : of[1]); }),
          {"all_right",
           {stack({all_right.sum(), Tensor::ones_like(all_right).sum()}),
            [](const Tensor& counts) { return counts[0].item() / counts[1].item(); }},
           false}};
}

Answer labels_above(double threshold, const std::vector<Guess>& guesses, const trainer::ModelCard& card) {
  const auto applies = [&](const Guess& guess) { return guess.score > threshold; };
  Answer labels = list_guesses(guesses, std::ranges::count_if(guesses, applies), card);
  if (labels.text.empty()) labels.text = "no label";
  return labels;
}

class MultiLabelKind final : public TargetKind {
 public:
  trainer::Goal goal() const override { return trainer::highest("f1"); }
  void complete(trainer::ModelCard& card) const override { card.scoring = trainer::Scoring::sigmoid; }

  Targets find_targets(const trainer::Settings& settings, trainer::ModelCard& card,
                       const std::function<void(const std::string&)>& /*warn*/) const override {
    return table_targets(settings, card, labels_in_table);
  }

  Comparison comparison(const trainer::ModelCard& /*card*/, Device /*device*/) const override {
    const auto loss = [](const Tensor& logits, const Tensor& targets) {
      return nn::binary_cross_entropy_with_logits(logits, targets);
    };
    return {loss, label_figures};
  }

  Answer answer(const Question& question, const Tensor& output,
                const trainer::ModelCard& card) const override {
    const std::vector<Guess> guesses = ranked_guesses(output, card);
    const Answer labels = labels_above(question.threshold, guesses, card);
    return {labels.text, {{"labels", labels.json}, {"top", list_guesses(guesses, question.top, card).json}}};
  }

  Html caption(const JudgedPicture& judged, const trainer::ModelCard& card) const override {
    std::string truth;
    const std::vector<double> has = judged.target.to_vector();
    for (size_t label = 0; label < has.size(); ++label) {
      if (has[label] > 0) truth += (truth.empty() ? "" : ", ") + card.classes[label];
    }
    return Html("{}<br><b>{}</b>", truth.empty() ? "no label" : truth,
                labels_above(0.5, ranked_guesses(judged.output, card), card).text);
  }
};

}  // namespace

const TaskKind& multi_label_kind() {
  static const MultiLabelKind kind;
  return kind;
}

}  // namespace wick::tool
