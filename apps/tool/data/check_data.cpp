#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include <wick/apps/tool/augment_flag.h>
#include <wick/apps/tool/commands.h>
#include <wick/apps/tool/data/samples_page.h>
#include <wick/apps/tool/model_flags.h>
#include <wick/apps/tool/tasks/task_kind.h>
#include <wick/apps/trainer/cli/common_flags.h>
#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/cli/program.h>
#include <wick/apps/trainer/datasets/load_data.h>
#include <wick/apps/trainer/support/json.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/data/file.h>
#include <wick/data/loader.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/listing.h>

namespace wick::tool {
namespace {

using data::Names;
using trainer::Json;
using Picture = Inspection::Picture;

/// The smallest, the median and the largest readable picture, by their areas.
std::vector<Picture> typical_sizes(const Inspection& inspection) {
  std::vector<Picture> all = inspection.readable;
  if (all.empty()) return {};
  std::ranges::stable_sort(all, {},
                           [](const Picture& picture) { return int64_t{picture.height} * picture.width; });
  return {all.front(), all[all.size() / 2], all.back()};
}

int64_t grey_pictures(const Inspection& inspection) {
  return std::ranges::count(inspection.readable, 1, &Picture::channels);
}

/// The findings as lines of text. Long lists are cut short; --json has them whole.
Names findings_in(const Inspection& inspection) {
  constexpr size_t most_classes = 40, most_files = 10;
  Names lines = {"Training     Test  Class"};
  for (size_t label = 0; label < std::min(inspection.classes.size(), most_classes); ++label)
    lines.push_back(fmt::format("{:8} {:8}  {}", inspection.counts[label][0], inspection.counts[label][1],
                                inspection.classes[label]));
  if (inspection.classes.size() > most_classes)
    lines.push_back(fmt::format("and {} more classes", inspection.classes.size() - most_classes));
  const auto [least, most] = std::ranges::minmax_element(inspection.counts);
  lines.push_back(fmt::format("Balance: from {} training pictures ({}) to {} ({})", (*least)[0],
                              inspection.classes[least - inspection.counts.begin()], (*most)[0],
                              inspection.classes[most - inspection.counts.begin()]));
  if (const std::vector<Picture> sizes = typical_sizes(inspection); !sizes.empty()) {
    lines.push_back(fmt::format("Sizes: from {}x{} to {}x{}, with a median of {}x{}; {} in grey",
                                sizes[0].width, sizes[0].height, sizes[2].width, sizes[2].height,
                                sizes[1].width, sizes[1].height, grey_pictures(inspection)));
  }
  const auto list = [&](const char* title, const auto& items, const auto& text_of) {
    lines.push_back(fmt::format("{}: {}", title, items.size()));
    for (size_t index = 0; index < std::min(items.size(), most_files); ++index)
      lines.push_back("  " + text_of(items[index]));
    if (items.size() > most_files) lines.push_back(fmt::format("  and {} more", items.size() - most_files));
  };
  const auto both = [](const Inspection::Pair& pair) { return pair.first + " and " + pair.second; };
  list("Unreadable files", inspection.unreadable, [](const Picture& picture) { return picture.error; });
  list("Identical pictures in both splits", inspection.in_both_splits, both);
  list("Identical pictures in two classes", inspection.with_two_classes, both);
  return lines;
}

Json to_json(const data::FolderSurvey& survey, const Inspection& inspection) {
  Json classes = Json::array(), sizes = Json::object(), unreadable = Json::array();
  for (const auto& [train, test] : inspection.counts)
    classes.push_back({{"class", inspection.classes[classes.size()]}, {"train", train}, {"test", test}});
  for (const Picture& picture : typical_sizes(inspection))
    sizes[std::array{"smallest", "median", "largest"}[sizes.size()]] = {{"width", picture.width},
                                                                        {"height", picture.height}};
  for (const Picture& picture : inspection.unreadable)
    unreadable.push_back({{"file", picture.path}, {"error", picture.error}});
  const auto pairs = [](const std::vector<Inspection::Pair>& all) {
    Json array = Json::array();
    for (const auto& [first, second] : all) array.push_back(Json::array({first, second}));
    return array;
  };
  return {{"train", survey.train.description},
          {"test", survey.test ? Json(survey.test->description) : Json()},
          {"classes", classes},
          {"notes", survey.notes},
          {"sizes", sizes},
          {"grey", grey_pictures(inspection)},
          {"unreadable", unreadable},
          {"in_both_splits", pairs(inspection.in_both_splits)},
          {"in_two_classes", pairs(inspection.with_two_classes)}};
}

/// For the tasks without classes: reads the folder as a run would, and then every picture with its target.
void check_targets(trainer::Invocation job, trainer::ModelCard card, const data::Transform& transform) {
  trainer::Recipe recipe{.framing = card.framing, .transform = transform};
  job.settings.hold_megabytes = 0;
  const trainer::RunData sets = task_named(card.task).read_sets(job, recipe, card);
  for (const std::string& note : sets.notes) fmt::print("{}\n", trainer::printable(note));
  std::vector<data::Dataset> all = {sets.train, sets.test};
  if (sets.validation) all.push_back(*sets.validation);
  size_t pictures = 0;
  for (const data::Dataset& set : all) {
    data::Loader loader(set, {.sampling = {.batch_size = 16},
                              .transform = transform,
                              .workers = static_cast<int>(job.settings.workers)});
    for (const data::Batch& batch : loader.epoch(0)) pictures += batch.size();
  }
  fmt::print("Read {}\n", counted(pictures, "picture"));
}

Html draw_lines(const Names& lines) {
  Html text;
  for (const std::string& line : lines) text += Html("{}\n", line);
  return Html(R"(<div class="card"><pre>{}</pre></div>)", text);
}

}  // namespace

int check_data(int argc, const char* const* argv) {
  trainer::Settings settings{.data = "", .device = "cpu"};
  ModelFlags model;
  AugmentFlag augment;
  std::string page;
  int64_t samples = 48;
  bool json = false;
  const trainer::Program program{
      "wick data", "Says what wick train would find in an image folder, and reads every picture.", settings,
      trainer::join_flags({{{"PATH", &settings.data, "The folder"},
                            {"--json", &json, "Prints JSON"},
                            {"--page", &page, "Writes an HTML page with samples as the model will see them"},
                            {"--samples", &samples, "On that page", {.min = 1, .max = 1000}},
                            augment.flag()},
                           model.flags(),
                           common_flags(settings, {"--layout", "--labels", "--name-column", "--label-column",
                                                   "--ignore-value", "--test-share", "--split-seed", "--seed",
                                                   "--workers"})})};

  return program.run(argc, argv, [&](const trainer::Invocation& job) {
    trainer::require(!settings.data.empty(), "name an image folder");
    trainer::require(job.ranks->size() == 1, "it runs as one process");
    trainer::require(page.empty() || page.ends_with(".html") || page.ends_with(".htm"),
                     "--page names the page, so it ends in .html");
    model.task = task_of_data(settings, model.task);
    const trainer::ModelCard card = model.complete({.model = "resnet18"});
    const data::Transform transform = {augment.steps(card.framing), card.mean, card.std,
                                       static_cast<uint64_t>(settings.seed)};
    if (!card.task.empty()) {
      trainer::require(!json && page.empty(), "--json and --page are only for classification");
      return check_targets(job, card, transform);
    }
    std::optional<data::AtomicFile> file;
    if (!page.empty()) file.emplace(page);  // A path that can't be written fails now, not after the reading.

    data::FolderOptions options = trainer::folder_options(settings, card.framing);
    const data::FolderSurvey survey = trainer::survey_folder(settings, options);
    data::FolderSplitter splitter(survey, options);
    const auto print = [&](const Names& lines) {
      for (const std::string& line : json ? Names() : lines) fmt::print("{}\n", trainer::printable(line));
    };
    const Names found = splitter.describe();
    print(found);
    const Inspection inspection(splitter, options);
    const Names findings = findings_in(inspection);
    print(findings);
    if (json) fmt::print("{}\n", trainer::to_text(to_json(survey, inspection)));
    if (file) {
      const Html body("{}\n{}\n{}", draw_lines(found),
                      draw_samples(inspection, options.framing, transform, samples), draw_lines(findings));
      file->write(Html::page("Pictures in " + settings.data, body).markup());
      file->commit();
      print({"Wrote " + page});
    }
    trainer::check_classes(survey);
    check(inspection.unreadable.empty(),
          "{} can't be read; wick train needs --skip-bad to leave such files out",
          counted(inspection.unreadable.size(), "picture"));
  });
}

}  // namespace wick::tool
