// One or more numbers for each picture. The model learns them in standard deviations from their means, so
// that neither their units nor their sizes matter to the rate.
#include <algorithm>
#include <cmath>

#include <wick/apps/tool/targets/table_targets.h>
#include <wick/apps/tool/tasks/target_kind.h>
#include <wick/core/ops/losses.h>

namespace wick::tool {
namespace {

std::vector<double> estimates_of(const Tensor& output, const trainer::ModelCard& card) {
  std::vector<double> values = output.to_vector();
  for (size_t column = 0; column < card.output_mean.size(); ++column)
    values[column] = values[column] * card.output_std[column] + card.output_mean[column];
  return values;
}

std::string values_text(const std::vector<double>& values, const trainer::ModelCard& card) {
  std::string text;
  for (size_t column = 0; column < values.size(); ++column)
    text += fmt::format("{}{} {:.6g}", column == 0 ? "" : ", ", card.classes[column], values[column]);
  return text;
}

/// From the sums of a column's count, squared errors, values and squared values. It is NaN if they are alike.
double explained_share(const std::vector<double>& sums) {
  const double spread = sums[3] - sums[2] * sums[2] / sums[0];
  return spread > 1e-5 * sums[3] ? 1 - sums[1] / spread : NAN;
}

Html draw_scatter(const std::vector<JudgedPicture>& all, size_t column, const trainer::ModelCard& card) {
  constexpr size_t most_points = 1000;
  constexpr double side = 300;
  std::vector<std::pair<double, double>> points;
  double low = HUGE_VAL, high = -HUGE_VAL;
  for (size_t index = 0; index < all.size(); index += (all.size() - 1) / most_points + 1) {
    const auto [truth, estimate] = points.emplace_back(all[index].target.to_vector()[column],
                                                       estimates_of(all[index].output, card)[column]);
    low = std::min({low, truth, estimate});
    high = std::max({high, truth, estimate});
  }
  const auto place = [&](double value) { return side * (high > low ? (value - low) / (high - low) : 0.5); };
  Html shapes(R"(<rect width="{0}" height="{0}"/><line x1="0" y1="{0}" x2="{0}" y2="0"/>)"
              R"(<text x="0" y="{1}">{2:.4g}</text><text x="{0}" y="{1}" text-anchor="end">{3:.4g}</text>)",
              side, side + 12, low, high);
  for (const auto& [truth, estimate] : points)
    shapes += Html(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"/>)", place(truth), side - place(estimate));
  return Html(R"(<div class="card"><h3>{0}</h3><p>The true value across, and the estimate upwards</p>)"
              R"(<svg class="c0" viewBox="-90 -6 480 330" role="img" aria-label="{0}">{1}</svg></div>)",
              card.classes[column], shapes);
}

class RegressionKind final : public TargetKind {
 public:
  trainer::Goal goal() const override { return trainer::highest("r2"); }
  void complete(trainer::ModelCard& card) const override { card.scoring = trainer::Scoring::none; }

  Targets find_targets(const trainer::Settings& settings, trainer::ModelCard& card,
                       const std::function<void(const std::string&)>& /*warn*/) const override {
    const data::Names known = card.classes;
    Targets targets = table_targets(settings, card, numbers_in_table);
    if (card.classes != known) card.output_mean = card.output_std = {};
    return targets;
  }

  void learn_from(const data::Names& pictures, const Targets& targets,
                  trainer::ModelCard& card) const override {
    if (!card.output_mean.empty()) return;
    std::vector<double> mean(card.classes.size()), squares(card.classes.size());
    double count = 0;
    for (const std::string& path : pictures) {  // Welford's method.
      const std::vector<double> values = targets.of(path).to_vector();
      count += 1;
      for (size_t column = 0; column < values.size(); ++column) {
        const double step = values[column] - mean[column];
        mean[column] += step / count;
        squares[column] += step * (values[column] - mean[column]);
      }
    }
    card.output_mean = mean;
    for (const double sum : squares) card.output_std.push_back(sum > 0 ? std::sqrt(sum / count) : 1);
  }

  Comparison comparison(const trainer::ModelCard& card, Device device) const override {
    const auto row = [&](const std::vector<double>& values, double otherwise) {
      const Shape shape = {std::ssize(card.classes)};
      return values.empty() ? Tensor::full(shape, otherwise, {.device = device})
                            : Tensor::from(values, shape, {.device = device});
    };
    const Tensor mean = row(card.output_mean, 0), deviation = row(card.output_std, 1);
    const auto loss = [=](const Tensor& outputs, const Tensor& targets) {
      return nn::mse_loss(outputs, (targets - mean) / deviation);
    };
    const auto figures = [=](const Tensor& outputs, const Tensor& targets) {
      using Sums = const std::vector<double>&;
      const Tensor wanted = (targets - mean) / deviation;
      const Tensor count = Tensor::ones_like(wanted).sum(0), squares = (outputs - wanted).square().sum(0);
      return std::vector{
          mean_over_classes("mae", {count, (outputs - wanted).abs().sum(0) * deviation},
                            [](Sums of) { return of[1] / of[0]; }),
          mean_over_classes("rmse", {count, squares, count * deviation},
                            [](Sums of) { return std::sqrt(of[1] / of[0]) * of[2] / of[0]; }),
          mean_over_classes("r2", {count, squares, wanted.sum(0), wanted.square().sum(0)}, explained_share)};
    };
    return {loss, figures};
  }

  Answer answer(const Question& /*question*/, const Tensor& output,
                const trainer::ModelCard& card) const override {
    const std::vector<double> values = estimates_of(output, card);
    Answer answer{values_text(values, card)};
    for (size_t column = 0; column < values.size(); ++column)
      answer.json["values"][card.classes[column]] = values[column];
    return answer;
  }

  Html caption(const JudgedPicture& judged, const trainer::ModelCard& card) const override {
    return Html("{}<br><b>{}</b>", values_text(judged.target.to_vector(), card),
                values_text(estimates_of(judged.output, card), card));
  }

  Html draw_all(const std::vector<JudgedPicture>& all, const trainer::ModelCard& card) const override {
    constexpr size_t most_charts = 7;
    Html charts;
    for (size_t column = 0; column < std::min(card.classes.size(), most_charts); ++column)
      charts += draw_scatter(all, column, card);
    return charts;
  }
};

}  // namespace

const TaskKind& regression_kind() {
  static const RegressionKind kind;
  return kind;
}

}  // namespace wick::tool
