#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include <wick/apps/tool/classifier.h>
#include <wick/apps/tool/commands.h>
#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/cli/program.h>
#include <wick/apps/trainer/support/json.h>
#include <wick/apps/trainer/support/paths.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/data/images/folder.h>
#include <wick/kernels/runtime/check.h>

namespace wick::tool {
namespace {

using Paths = std::vector<std::string>;

Paths expand_folders(const Paths& named) {
  Paths files;
  for (const std::string& path : named) {
    const Paths found = trainer::is_folder(path) ? data::find_images(path) : Paths{path};
    check(!found.empty(), "{} holds no pictures", path);
    files.insert(files.end(), found.begin(), found.end());
  }
  return files;
}

double score_of(const Guess& guess, trainer::Scoring scoring) {
  switch (scoring) {
    case trainer::Scoring::softmax: return std::exp(guess.log_probability);
    case trainer::Scoring::sigmoid: return 1 / (1 + std::exp(-guess.logit));
    case trainer::Scoring::none: return guess.logit;
  }
  __builtin_unreachable();
}

std::string as_text(const std::string& file, const Ranking& top, const trainer::ModelCard& card) {
  std::vector<std::string> parts;
  for (const Guess& guess : top) {
    const std::string& name = card.classes[guess.index];
    const double score = score_of(guess, card.scoring);
    parts.push_back(card.scoring == trainer::Scoring::none ? fmt::format("{} {:.6g}", name, score)
                                                           : fmt::format("{} {:.1f}%", name, 100 * score));
  }
  return trainer::printable(fmt::format("{}: {}", file, fmt::join(parts, ", ")));
}

std::string as_json(const std::string& file, const Ranking& top, const trainer::ModelCard& card) {
  const char* key = card.scoring == trainer::Scoring::none ? "value" : "probability";
  trainer::Json guesses = trainer::Json::array();
  for (const Guess& guess : top)
    guesses.push_back(
        {{"class", card.classes[guess.index]}, {"index", guess.index}, {key, score_of(guess, card.scoring)}});
  return trainer::to_text({{"file", file}, {"top", guesses}});
}

/// The files as one batch. Those that can't be read are named, and taken out.
Tensor load_readable(const trainer::Invocation& job, const Classifier& classifier, Paths& files) {
  const auto load = [&] {
    return data::load_images(files, classifier.card().framing, classifier.normalization(), job.device,
                             static_cast<int>(job.settings.workers));
  };
  try {
    return load();
  } catch (const Error&) {
    std::erase_if(files, [&](const std::string& file) {
      try {
        data::read_image(file);
        return false;
      } catch (const Error& error) {
        trainer::warn(job, error.what());
        return true;
      }
    });
    return files.empty() ? Tensor() : load();
  }
}

}  // namespace

int predict(int argc, const char* const* argv) {
  trainer::Settings settings;
  ClassifierFlags chosen;
  Paths named;
  int64_t top = 3;
  const trainer::Program program{
      "wick predict", "Prints the likeliest classes of each picture.", settings,
      trainer::join_flags({chosen.flags(settings),
                           {{"PICTURES", &named, "Image files, or folders to search"},
                            {"--top", &top, "Classes per picture", {.min = 1}}}})};

  return program.run(argc, argv, [&](const trainer::Invocation& job) {
    trainer::require(!named.empty(), "name a run's folder, and then some pictures");
    trainer::require(job.ranks->size() == 1, "it runs as one process");
    Classifier classifier(chosen, job);
    const Paths files = expand_folders(named);
    int64_t unread = std::ssize(files);
    for (auto next = files.begin(); next != files.end();) {
      const auto first = next;
      next += std::min(chosen.batch_size, files.end() - next);
      Paths batch(first, next);
      const Tensor images = load_readable(job, classifier, batch);
      if (batch.empty()) continue;
      std::vector<Ranking> rankings = classifier(images);
      for (size_t row = 0; row < batch.size(); ++row, --unread) {
        rankings[row].resize(std::min(top, std::ssize(rankings[row])));
        fmt::print("{}\n", (chosen.json ? as_json : as_text)(batch[row], rankings[row], classifier.card()));
      }
    }
    check(unread == 0, "{} of {} pictures couldn't be read", unread, files.size());
  });
}

}  // namespace wick::tool
