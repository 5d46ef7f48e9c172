#include <algorithm>
#include <cmath>

#include <wick/apps/tool/evaluation.h>
#include <wick/apps/trainer/cli/earlier_run.h>
#include <wick/apps/trainer/datasets/load_data.h>
#include <wick/apps/trainer/store/migration.h>
#include <wick/apps/trainer/support/json.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/data/folders/class_names.h>
#include <wick/data/formats/published.h>
#include <wick/dist/exchange.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/listing.h>

namespace wick::tool {
namespace {

bool are_numbers(const data::Names& names) {
  return std::ranges::all_of(names, [](const std::string& name) {
    return name.find_first_not_of("0123456789") == std::string::npos;
  });
}

/// Each of a published set's classes as the model numbers it. Folders of its pictures can't spell all of its
/// names, such as "T-shirt/top", and may have its labels' numbers for names.
std::optional<std::vector<int64_t>> match_published(data::Names known, data::Names classes) {
  const bool by_number = are_numbers(known);
  if (by_number && known.size() != classes.size()) return std::nullopt;
  for (std::string& name : known) name = data::plain_name(name);
  for (size_t label = 0; label < classes.size(); ++label)
    classes[label] = by_number ? std::to_string(label) : data::plain_name(classes[label]);
  return trainer::labels_among(known, classes);
}

/// Numbers the samples' labels as the model does.
void match_classes(const trainer::Invocation& job, const Classifier& classifier, EvalResult& result) {
  const trainer::Settings& settings = job.settings;
  const std::vector<std::string>& own = result.set.classes();
  // A model without names calls its classes by their numbers, as predict prints them.
  std::optional<std::vector<int64_t>> numbers = trainer::labels_among(result.classes, own);
  if (!classifier.knows_names() && are_numbers(own) && own.size() == result.classes.size() &&
      !std::ranges::is_sorted(own, {}, &std::string::size)) {
    warn(job, fmt::format("the weights don't name their classes, so the folders are matched {}; if they were "
                          "trained with another order, list it with --classes",
                          numbers ? "by their numbers" : "in the order of their names as text"));
  }
  if (!numbers && classifier.knows_names() && !settings.dataset.empty())
    numbers = match_published(result.classes, own);
  if (!numbers && classifier.knows_names()) {
    const data::ClassIndex known(result.classes);
    data::Names strangers;
    for (const std::string& name : own) {
      if (!known.find(trainer::valid_utf8(name))) strangers.push_back('"' + name + '"');
    }
    fail(
        "{} has {} classes, and the model doesn't know {}; if it has them under other names, list those in "
        "its own order with --classes",
        trainer::data_name(settings), own.size(), a_few_of(strangers));
  }
  if (!numbers) {
    check(own.size() == result.classes.size(), "{} has {} classes, but the model has {}",
          trainer::data_name(settings), own.size(), result.classes.size());
    result.classes = own;
  }
  for (const double label : result.set.labels().to_vector()) {
    const auto number = static_cast<int64_t>(label);
    result.predictions.push_back({.label = numbers ? (*numbers)[number] : number});
  }
}

/// Among equal scores the earlier class comes first, as in a prediction. Nothing is sorted, since a model may
/// have very many classes.
void score(const std::vector<double>& all, Prediction& prediction) {
  const double log_sum = log_sum_exp(all);
  const auto own = all.begin() + prediction.label;
  prediction.guess = std::ranges::max_element(all) - all.begin();
  prediction.place = std::count_if(all.begin(), own, [&](double other) { return other >= *own; }) +
                     std::count_if(own, all.end(), [&](double other) { return other > *own; });
  prediction.confidence = std::exp(all[prediction.guess] - log_sum);
  prediction.loss = log_sum - *own;
}

/// Rank r has judged the samples r, r + ranks, and so on.
void share(dist::Communicator& ranks, std::vector<Prediction>& predictions) {
  std::string own;
  for (size_t index = ranks.rank(); index < predictions.size(); index += ranks.size()) {
    own.append(reinterpret_cast<const char*>(&predictions[index]), sizeof(Prediction));
  }
  const std::vector<std::string> all = dist::all_gather_text(ranks, own);
  for (size_t index = 0; index < predictions.size(); ++index) {
    all[index % all.size()].copy(reinterpret_cast<char*>(&predictions[index]), sizeof(Prediction),
                                 index / all.size() * sizeof(Prediction));
  }
}

}  // namespace

int64_t EvalResult::right(int64_t guesses) const {
  return std::ranges::count_if(predictions,
                               [&](const Prediction& prediction) { return prediction.place < guesses; });
}

std::vector<EvalResult::Tally> EvalResult::by_class() const {
  std::vector<Tally> tallies(classes.size());
  for (const Prediction& prediction : predictions) {
    tallies[prediction.label].right += prediction.place == 0 ? 1 : 0;
    tallies[prediction.label].total += 1;
  }
  return tallies;
}

EvalResult evaluate(const trainer::Invocation& job, Classifier& classifier, int64_t batch_size,
                    bool is_runs_own) {
  const trainer::ModelCard& card = classifier.card();
  trainer::require(card.scoring != trainer::Scoring::none &&
                       (card.scoring == trainer::Scoring::softmax || card.classes.size() > 1),
                   "the model estimates numbers or has only one label, so it has no accuracy; score it on a "
                   "table with --task regression or multi-label");
  dist::Communicator& ranks = *job.ranks;
  data::Framing framing = card.framing;
  if (is_runs_own) framing.migration = migration_for_own_data(card);
  const data::Fingerprints trained =
      trainer::reads_folder(job.settings)
          ? trained_pictures(job, classifier.source(), classifier.stored_card(), is_runs_own)
          : data::Fingerprints();
  const trainer::TestData test = read_test_data(job, framing, trained);
  EvalResult result{test.set, card.classes, test.notes, test.left_out};
  dist::require_same(ranks, {{"test set", trainer::describe(result.set)}}, "data");
  dist::fail_together(ranks, [&] {
    match_classes(job, classifier, result);
    classifier.run_share(result.set, job, batch_size, [&](int64_t index, const Tensor& logits) {
      score(logits.to_vector(), result.predictions[index]);
    });
  });
  share(ranks, result.predictions);
  return result;
}

}  // namespace wick::tool
