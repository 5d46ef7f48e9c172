// How a TargetKind scores a test set.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include <wick/apps/tool/report/figure.h>
#include <wick/apps/tool/tasks/target_kind.h>
#include <wick/apps/trainer/cli/earlier_run.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/data/loader.h>
#include <wick/dist/exchange.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/listing.h>
#include <wick/layers/models/unet.h>

namespace wick::tool {
namespace {

/// A test set's loss and figures. The sums are doubles, since its pixels are more than float32 can count.
class FigureTotals {
 public:
  /// `empty` is an empty batch of outputs and one of targets, which show what figures there are.
  FigureTotals(Comparison comparison, const std::pair<Tensor, Tensor>& empty)
      : comparison_(std::move(comparison)), figures_(comparison_.figures(empty.first, empty.second)) {
    for (const Figure& figure : figures_) sums_.resize(sums_.size() + figure.metric.sums.numel());
  }

  /// Returns the picture's loss. A mask is scored at its own size, as `wick predict` would write it.
  double add(const JudgedPicture& judged) {
    const double loss_before = sums_[0], count_before = sums_[1];
    const Tensor& target = judged.target;
    if (target.dim() == 1) {
      add_part(judged.output, target, 1);
    } else {
      models::for_each_band(judged.output, target.size(0), target.size(1),
                            [&](int64_t row, const Tensor& band) {
                              const Tensor part = target.slice(0, row, row + band.size(1));
                              add_part(band, part, part.ne(kIgnoredPixel).sum().item());
                            });
    }
    return (sums_[0] - loss_before) / (sums_[1] - count_before);
  }

  void sum_over(dist::Communicator& ranks) {
    const std::vector<std::string> all = dist::all_gather_text(
        ranks, {reinterpret_cast<const char*>(sums_.data()), sums_.size() * sizeof(double)});
    std::vector<double> theirs(sums_.size());
    std::ranges::fill(sums_, 0);
    for (const std::string& bytes : all) {
      bytes.copy(reinterpret_cast<char*>(theirs.data()), theirs.size() * sizeof(double));
      std::ranges::transform(sums_, theirs, sums_.begin(), std::plus());
    }
  }

  double loss() const { return sums_[0] / sums_[1]; }

  using Values = std::vector<std::pair<std::string, double>>;
  /// Each figure's value: over all classes, or for one.
  Values values(std::optional<int64_t> label = {}) const {
    Values values;
    auto next = sums_.begin() + 2;
    for (const auto& [name, metric, by_class] : figures_) {
      const auto first = std::exchange(next, next + metric.sums.numel());
      if (!label) values.emplace_back(name, metric.value(Tensor::from({first, next}, metric.sums.shape())));
      if (!label || !by_class) continue;
      std::vector<double> column;
      for (int64_t row = 0; row < metric.sums.size(0); ++row)
        column.push_back(first[row * metric.sums.size(1) + *label]);
      values.emplace_back(name, metric.value(Tensor::from(column, {std::ssize(column), 1})));
    }
    return values;
  }

 private:
  void add_part(const Tensor& output, const Tensor& target, double count) {
    if (count == 0) return;
    const Tensor outputs = output.unsqueeze(0), targets = target.unsqueeze(0);
    sums_[0] += count * comparison_.loss(outputs, targets).item();
    sums_[1] += count;
    auto next = sums_.begin() + 2;
    for (const Figure& figure : comparison_.figures(outputs, targets)) {
      for (const double sum : figure.metric.sums.to_vector()) *next++ += sum;
    }
  }

  Comparison comparison_;
  std::vector<Figure> figures_;
  std::vector<double> sums_ = {0, 0};  ///< The loss, what it is a mean of, and then each figure's sums.
};

std::pair<Tensor, Tensor> empty_batches(const trainer::ModelCard& card) {
  const int64_t classes = std::ssize(card.classes);
  if (!card.segments()) return {Tensor::zeros({0, classes}), Tensor::zeros({0, classes})};
  return {Tensor::zeros({0, classes, 1, 1}), Tensor::zeros({0, 1, 1}, {.dtype = DType::uint8})};
}

std::string figure_text(double value) { return std::isnan(value) ? "-" : fmt::format("{:.4g}", value); }

struct ScoredSet {
  trainer::TestData test;
  Targets targets;
  FigureTotals::Values overall;
  std::vector<FigureTotals::Values> by_class;
  std::vector<double> losses;       ///< Of this rank's pictures.
  std::vector<JudgedPicture> kept;  ///< Those pictures, unless their targets are masks.
};

data::Names figure_lines(const ScoredSet& scored, const data::Names& classes) {
  data::Names lines = scored.test.notes;
  for (const auto& [name, value] : scored.overall)
    lines.push_back(fmt::format("{:>10}  {}", figure_text(value), name));
  lines.emplace_back("By class");
  lines.emplace_back();
  for (const auto& [name, value] : scored.by_class[0]) lines.back() += fmt::format("{:>10}", name);
  for (size_t label = 0; label < classes.size(); ++label) {
    lines.emplace_back();
    for (const auto& [name, value] : scored.by_class[label])
      lines.back() += fmt::format("{:>10}", figure_text(value));
    lines.back() += "  " + classes[label];
  }
  return lines;
}

trainer::Json figure_json(const ScoredSet& scored, const data::Names& classes, double loss) {
  trainer::Json json = {{"loss", loss}};
  for (const auto& [name, value] : scored.overall) json[name] = value;
  json.update(
      {{"total", scored.test.set.size()}, {"left_out", scored.test.left_out}, {"notes", scored.test.notes}});
  for (size_t label = 0; label < classes.size(); ++label) {
    json["classes"][label]["class"] = classes[label];
    for (const auto& [name, value] : scored.by_class[label]) json["classes"][label][name] = value;
  }
  return json;
}

Html draw_figures(const ScoredSet& scored, const data::Names& classes) {
  Html summary, headings, rows;
  for (const auto& [name, value] : scored.overall) summary += Html(", {} {}", name, figure_text(value));
  for (const std::string& note : scored.test.notes) summary += Html(". {}", note);
  for (const auto& [name, value] : scored.by_class[0])
    headings += Html(R"(<th class="number">{}</th>)", name);
  for (size_t label = 0; label < classes.size(); ++label) {
    Html cells;
    for (const auto& [name, value] : scored.by_class[label])
      cells += Html(R"(<td class="number">{}</td>)", figure_text(value));
    rows += Html("<tr><td>{}</td>{}</tr>\n", classes[label], cells);
  }
  return Html(
      R"(<div class="card"><h3>Test figures</h3><p>On {}{}</p><table><tr><th></th>{}</tr>{}</table></div>)",
      counted(scored.test.set.size(), "picture"), summary, headings, rows);
}

Html draw_worst_pictures(const TargetKind& kind, const ScoredSet& scored, Classifier& model, int64_t pictures,
                         const PathShortener& shorten) {
  std::vector<int64_t> worst(scored.losses.size());
  std::iota(worst.begin(), worst.end(), 0);
  std::ranges::stable_sort(worst, std::greater(), [&](int64_t index) { return scored.losses[index]; });
  worst.resize(std::min(std::ssize(worst), pictures > 0 ? pictures : kMistakesWithoutPictures));
  const trainer::ModelCard& card = model.card();
  Html figures;
  for (const int64_t index : worst) {
    const std::string& path = scored.test.set.originals()->paths[index];
    const Tensor input = data::load_images({path}, card.framing, model.normalization(), model.device(), 0);
    const JudgedPicture judged{path, model.outputs(input)[0], scored.targets.of(path)};
    const Html caption = kind.caption(judged, card);
    figures += pictures > 0
                   ? draw_figure(kind.illustrate(data::image_at(scored.test.set, index), judged, card),
                                 shorten(path), caption)
                   : draw_caption(shorten(path), caption);
  }
  return Html(
      R"(<div class="card"><h3>Worst pictures</h3><p>By their loss, each with the truth and then the )"
      R"(model's answer</p><div class="pictures">{}</div></div>)",
      figures);
}

}  // namespace

Findings TargetKind::score(const trainer::Invocation& job, Classifier& model, int64_t batch_size,
                           bool is_runs_own) const {
  const trainer::ModelCard& card = model.card();
  const trainer::Settings& settings = job.settings;
  dist::Communicator& ranks = *job.ranks;
  require_folder(settings, card);
  std::optional<Targets> targets;
  dist::fail_together(ranks, [&] {
    trainer::ModelCard of_data = card;
    targets = find_targets(settings, of_data, [&](const std::string& message) { warn(job, message); });
    check(of_data.classes == card.classes && of_data.masks.values == card.masks.values,
          "{} doesn't suit the model, whose classes are {}. {}", settings.data,
          a_few_of(card.classes, ", ", 12), targets->found);
  });
  const data::Fingerprints trained = trained_pictures(job, model.source(), model.stored_card(), is_runs_own);
  const auto scored = std::make_shared<ScoredSet>(
      ScoredSet{read_test_data(job, card.framing, trained, &targets->survey), *targets});
  const data::Dataset& set = scored->test.set;
  dist::require_same(ranks, {{"test set", trainer::describe(set)}}, "data");

  FigureTotals totals(comparison(card, Device::cpu), empty_batches(card));
  dist::fail_together(ranks, [&] {
    model.run_share(set, job, batch_size, [&](int64_t index, const Tensor& output) {
      const std::string& path = set.originals()->paths[index];
      const JudgedPicture judged{path, output, targets->of(path)};
      scored->losses.push_back(totals.add(judged));
      if (!card.segments()) scored->kept.push_back(judged);
    });
  });
  totals.sum_over(ranks);
  scored->overall = totals.values();
  for (int64_t label = 0; label < std::ssize(card.classes); ++label)
    scored->by_class.push_back(totals.values(label));

  data::Names lines = figure_lines(*scored, card.classes);
  lines.insert(lines.begin(), fmt::format("The test set of {}, with {} and a loss of {:.4f}", settings.data,
                                          counted(set.size(), "picture"), totals.loss()));
  return {lines, figure_json(*scored, card.classes, totals.loss()),
          [this, scored, &model](int64_t pictures, const PathShortener& shorten) {
            return Html("<div class=\"pair\">{}\n{}</div>\n{}", draw_figures(*scored, model.card().classes),
                        draw_all(scored->kept, model.card()),
                        draw_worst_pictures(*this, *scored, model, pictures, shorten));
          }};
}

}  // namespace wick::tool
