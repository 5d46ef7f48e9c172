#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include <wick/apps/tool/report/figure.h>
#include <wick/apps/tool/report/mistakes.h>
#include <wick/apps/trainer/console/log_fields.h>
#include <wick/data/images/framed.h>

namespace wick::tool {
namespace {

using trainer::percent;

constexpr size_t kMostNamed = 32, kMostCounted = 16, kMostListed = 12;

/// The samples of each pair of a label and a guess.
using Confusion = std::map<std::pair<int64_t, int64_t>, int64_t>;

/// Counts characters, not bytes.
std::string shortened(const std::string& name) {
  constexpr int most = 14;
  int characters = 0;
  for (size_t at = 0; at < name.size(); ++at) {
    if ((name[at] & 0xc0) != 0x80 && ++characters > most) return name.substr(0, at) + "…";
  }
  return name;
}

Html draw_matrix(const EvalResult& result, const Confusion& confusion) {
  const std::vector<std::string>& classes = result.classes;
  const std::vector<EvalResult::Tally> tallies = result.by_class();
  const double side = 400;
  const double cell = side / static_cast<double>(classes.size());
  const auto start = [&](auto number) { return cell * static_cast<double>(number); };

  Html shapes(R"(<rect width="{0}" height="{0}"/>)", side);
  for (const auto& [pair, count] : confusion) {
    const auto [label, guess] = pair;
    // The root keeps rare mistakes visible.
    const double shade = std::sqrt(percent(count, tallies[label].total) / 100);
    shapes += Html(
        R"(<rect class="{0}" x="{1:.2f}" y="{2:.2f}" width="{3:.2f}" height="{3:.2f}" opacity="{4:.2f}">)"
        "<title>{5} taken for {6}: {7}</title></rect>",
        label == guess ? "right" : "wrong", start(guess), start(label), cell, shade, classes[label],
        classes[guess], count);
    if (classes.size() > kMostCounted) continue;
    shapes += Html(R"(<text class="{}" x="{:.1f}" y="{:.1f}" text-anchor="middle">{}</text>)",
                   shade > 0.7 ? "strong" : "count", start(guess) + cell / 2, start(label) + cell / 2, count);
  }
  const auto length = [](const std::string& name) {
    return 7.5 * static_cast<double>(shortened(name).size());
  };
  const double longest = length(std::ranges::max(classes, {}, length));
  const bool named = classes.size() <= kMostNamed;
  const bool upright = longest < cell;
  const double left = named ? std::min(16 + longest, 150.0) : 0;
  const double top = named && upright ? 24 : left;
  for (size_t number = 0; named && number < classes.size(); ++number) {
    const std::string name = shortened(classes[number]);
    const double middle = start(number) + cell / 2;
    shapes += Html(R"(<text x="-6" y="{:.1f}" text-anchor="end">{}</text>)", middle, name);
    shapes +=
        upright ? Html(R"(<text x="{:.1f}" y="-12" text-anchor="middle">{}</text>)", middle, name)
                : Html(R"svg(<text transform="translate({:.1f} -6) rotate(-90)">{}</text>)svg", middle, name);
  }
  return Html(
      R"(<div class="card"><h3>Confusion matrix</h3><p>A row for each true class, a column for each guess</p>)"
      R"(<svg viewBox="{} {} {} {}" role="img" aria-label="Confusion matrix">{}</svg></div>)",
      -left, -top, side + left, side + top, shapes);
}

Html draw_classes(const EvalResult& result, const Confusion& confusion) {
  const std::vector<EvalResult::Tally> tallies = result.by_class();
  const auto accuracy = [&](int64_t label) { return percent(tallies[label].right, tallies[label].total); };
  std::vector<int64_t> labels(tallies.size());
  std::iota(labels.begin(), labels.end(), 0);
  std::erase_if(labels, [&](int64_t label) { return tallies[label].total == 0; });
  std::ranges::stable_sort(labels, {}, accuracy);
  labels.resize(std::min(labels.size(), kMostListed));

  Html notes, rows;
  for (const std::string& note : result.notes) notes += Html(". {}", note);
  for (const int64_t label : labels) {
    Html rival;
    int64_t most = 0;
    for (auto entry = confusion.lower_bound({label, 0}); entry != confusion.lower_bound({label + 1, 0});
         ++entry) {
      const int64_t guess = entry->first.second;
      if (guess == label || entry->second <= most) continue;
      most = entry->second;
      rival = Html("{} <small>({}×)</small>", result.classes[guess], most);
    }
    rows += Html(R"(<tr><td>{0}</td><td class="number">{1:.1f}%</td>)"
                 R"(<td><div class="bar"><div style="width:{1:.1f}%"></div></div></td><td>{2}</td></tr>)",
                 result.classes[label], accuracy(label), rival);
  }
  return Html(
      R"(<div class="card"><h3>Hardest classes</h3><p>{} of {} test images are right{}</p><table><tr><th>Class</th>)"
      R"(<th class="number">Right</th><th></th><th>Most often taken for</th></tr>{}</table></div>)",
      result.right(), result.predictions.size(), notes, rows);
}

Html draw_mistake(const EvalResult& result, int64_t index, bool with_picture, const PathShortener& shorten) {
  const auto& originals = result.set.originals();
  const std::string origin = originals && !originals->paths.empty() ? shorten(originals->paths[index])
                                                                    : fmt::format("Test image {}", index);
  const Prediction& prediction = result.predictions[index];
  const Html caption("{}<br><b>{}</b> ({:.0f}%)", result.classes[prediction.label],
                     result.classes[prediction.guess], 100 * prediction.confidence);
  if (with_picture) return draw_figure(data::image_at(result.set, index), origin, caption);
  return draw_caption(origin, caption);
}

Html draw_worst(const EvalResult& result, int64_t pictures, const PathShortener& shorten) {
  std::vector<int64_t> wrong(result.predictions.size());
  std::iota(wrong.begin(), wrong.end(), 0);
  std::erase_if(wrong, [&](int64_t index) { return result.predictions[index].place == 0; });
  std::ranges::stable_sort(wrong, std::greater(),
                           [&](int64_t index) { return result.predictions[index].loss; });
  wrong.resize(std::min(std::ssize(wrong), pictures > 0 ? pictures : kMistakesWithoutPictures));
  if (wrong.empty()) return {};

  Html figures;
  for (const int64_t index : wrong) figures += draw_mistake(result, index, pictures > 0, shorten);
  return Html(
      R"(<div class="card"><h3>Worst mistakes</h3><p>By their loss, each with its true class and then the )"
      R"(model's guess</p><div class="pictures">{}</div></div>)",
      figures);
}

}  // namespace

Html draw_mistakes(const EvalResult& result, int64_t pictures, const PathShortener& shorten) {
  Confusion confusion;
  for (const Prediction& prediction : result.predictions) ++confusion[{prediction.label, prediction.guess}];
  return Html("<div class=\"pair\">{}\n{}</div>\n{}", draw_matrix(result, confusion),
              draw_classes(result, confusion), draw_worst(result, pictures, shorten));
}

}  // namespace wick::tool
