#include <algorithm>
#include <cmath>

#include <wick/apps/tool/tasks/guesses.h>

namespace wick::tool {
namespace {

double score_of(double logit, double log_sum, trainer::Scoring scoring) {
  switch (scoring) {
    case trainer::Scoring::softmax: return std::exp(logit - log_sum);
    case trainer::Scoring::sigmoid: return 1 / (1 + std::exp(-logit));
    case trainer::Scoring::none: return logit;
  }
  __builtin_unreachable();
}

}  // namespace

std::vector<Guess> ranked_guesses(const Tensor& logits, const trainer::ModelCard& card) {
  const std::vector<double> values = logits.to_vector();
  const double log_sum = log_sum_exp(values);
  std::vector<Guess> guesses;
  guesses.reserve(values.size());
  for (const double logit : values)
    guesses.push_back({std::ssize(guesses), score_of(logit, log_sum, card.scoring)});
  std::ranges::stable_sort(guesses, std::greater(), [&](const Guess& guess) { return values[guess.index]; });
  return guesses;
}

Answer list_guesses(const std::vector<Guess>& guesses, int64_t count, const trainer::ModelCard& card) {
  const bool is_probability = card.scoring != trainer::Scoring::none;
  Answer list{"", trainer::Json::array()};
  for (int64_t place = 0; place < std::min(count, std::ssize(guesses)); ++place) {
    const auto [index, score] = guesses[place];
    const std::string& name = card.classes[index];
    list.text += (place == 0 ? "" : ", ") + (is_probability ? fmt::format("{} {:.1f}%", name, 100 * score)
                                                            : fmt::format("{} {:.6g}", name, score));
    list.json.push_back(
        {{"class", name}, {"index", index}, {is_probability ? "probability" : "value", score}});
  }
  return list;
}

}  // namespace wick::tool
