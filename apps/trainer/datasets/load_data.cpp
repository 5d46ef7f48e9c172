#include <algorithm>
#include <map>
#include <span>

#include <wick/apps/trainer/datasets/load_data.h>
#include <wick/apps/trainer/download.h>
#include <wick/apps/trainer/support/json.h>
#include <wick/apps/trainer/support/paths.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/data/checksum.h>
#include <wick/data/folders/class_names.h>
#include <wick/data/formats/published.h>
#include <wick/data/images/originals.h>
#include <wick/dist/exchange.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/listing.h>

namespace wick::trainer {
namespace {

data::Decoding decoding_of(const Settings& settings) {
  return {.workers = static_cast<int>(settings.workers), .memory = settings.hold_megabytes << 20};
}

/// A resized crop reads the originals in each epoch, so framed copies would only take time and memory.
data::Decoding decoding_of(const Settings& settings, const Recipe& recipe, data::Split split) {
  const std::vector<data::Augmentation>& steps = recipe.transform.augment;
  data::Decoding decoding = decoding_of(settings);
  if (split == data::Split::train && !settings.no_augment && !steps.empty() &&
      steps[0].kind == data::Augmentation::Kind::resized_crop)
    decoding.memory = 0;
  return decoding;
}

/// A folder's sets as a job reads them.
class FolderReader {
 public:
  FolderReader(const Invocation& job, const Recipe& recipe, const data::Fingerprints& trained,
               const data::FolderSurvey* survey)
      : job_(job), recipe_(recipe), splitter_(make_splitter(trained, survey)) {}

  data::FolderSplitter& splitter() { return splitter_; }

  data::Dataset decode(data::FolderSamples samples, data::Split split) const {
    data::FolderOptions options = {.framing = *recipe_.framing,
                                   .decoding = decoding_of(job_.settings, recipe_, split)};
    if (job_.settings.skip_bad)
      options.skip = [&](const std::string& message) { warn(job_, "skipped: " + message); };
    return data::dataset_of(std::move(samples), options);
  }

  TestData held_out(data::Role role) {
    data::FolderSamples samples = splitter_.held_out(role, job_.settings.limit_test);
    const int64_t trained = samples.trained;
    const std::string pictures =
        counted(trained, role == data::Role::test ? "test picture" : "validation picture");
    TestData result{decode(std::move(samples), data::Split::test)};
    if (trained == 0) return result;
    const bool keeps_them = recipe_.framing->migration.splits_by_order;
    result.left_out = keeps_them ? 0 : trained;
    result.notes = {
        keeps_them
            ? fmt::format("The score is too high: the run's own split has {} that the model trains on too",
                          pictures)
            : fmt::format("Left out {} that the model trains on", pictures)};
    return result;
  }

  TestData test_set() {
    TestData test = held_out(data::Role::test);
    const std::string& folder = job_.settings.data;
    check(test.set.size() > 0 || test.left_out == 0,
          "{} has nothing to score, since the model trains on all of its {}, or on their copies", folder,
          counted(test.left_out, "test picture"));
    const bool holds_out = !splitter_.survey().test && job_.settings.test_share > 0;
    check(test.set.size() > 0, "{} has no test images{}", folder,
          holds_out ? "; a class needs two different pictures, and one of them new to the model" : "");
    return test;
  }

 private:
  data::FolderSplitter make_splitter(const data::Fingerprints& trained,
                                     const data::FolderSurvey* given) const {
    data::FolderOptions options = folder_options(job_.settings, recipe_.framing.value());
    data::FolderSurvey survey = given != nullptr ? *given : survey_folder(job_.settings, options);
    const data::Names classes = survey.train.classes();
    if (const auto labels = labels_among(recipe_.known_classes, classes)) {
      options.classes = recipe_.known_classes;
      for (size_t index = 0; index < classes.size(); ++index) {
        // Weights store a name that isn't UTF-8 with replacements, by which the splitter wouldn't find it.
        if (valid_utf8(classes[index]) != classes[index]) options.classes[(*labels)[index]] = classes[index];
      }
    }
    return {std::move(survey), std::move(options), trained};
  }

  const Invocation& job_;
  const Recipe& recipe_;
  data::FolderSplitter splitter_;
};

RunData read_folder(const Invocation& job, Recipe& recipe, const data::Fingerprints& trained, bool is_new,
                    const data::FolderSurvey* survey) {
  FolderReader reader(job, recipe, trained, survey);
  data::FolderSplitter& splitter = reader.splitter();
  data::FolderSamples samples = splitter.training(job.settings.limit_train);
  for (const std::string& line : splitter.describe()) {
    if (job.leads() && !job.embedded) fmt::print("{}\n", printable(line));
  }
  // A run that was begun with such classes may still be finished.
  if (!recipe.task && survey == nullptr && !recipe.framing->migration.takes_names_as_written)
    check_classes(splitter.survey());
  int& bits = recipe.framing->sample_bits;
  if (is_new && bits == 16) bits = splitter.sample_bits();

  const data::Dataset train = reader.decode(std::move(samples), data::Split::train);
  check(train.size() > 0, "{} has no training images", job.settings.data);
  const TestData test = reader.test_set();
  RunData sets{.train = train,
               .test = test.set,
               .trained = data::fingerprints_as_text(splitter.trained()),
               .notes = test.notes};
  if (bits < 16)
    sets.notes.push_back(
        fmt::format("The 16-bit pictures use {} bits, so {} is white", bits, (1 << bits) - 1));
  if (!splitter.survey().validation) return sets;
  const TestData validation = reader.held_out(data::Role::validation);
  sets.notes.insert(sets.notes.end(), validation.notes.begin(), validation.notes.end());
  if (validation.set.size() > 0) sets.validation = validation.set;
  return sets;
}

/// The same samples, with the classes in the order that the first weights know, if they know them all.
data::Dataset with_known_classes(const data::Dataset& set, const data::Names& known) {
  const std::optional<std::vector<int64_t>> numbers = labels_among(known, set.classes());
  if (!numbers || known == set.classes()) return set;
  const Tensor labels = set.labels().clone();
  for (int64_t& label : std::span(labels.data<int64_t>(), labels.numel())) label = (*numbers)[label];
  return {set.images(), labels, known};
}

/// A collective that reads one split of the recipe's own set or of a published one.
data::Dataset read_split(const Invocation& job, const Recipe& recipe, data::Split split) {
  const Settings& settings = job.settings;
  const bool training = split == data::Split::train;
  const int64_t limit = training ? settings.limit_train : settings.limit_test;
  std::optional<data::Dataset> set;
  if (!settings.dataset.empty()) {
    set = with_known_classes(
        load_or_download(
            *job.ranks, settings.dataset, settings.data, split, limit,
            {.mirror = settings.mirror, .no_download = !settings.download, .quiet = job.embedded}),
        recipe.known_classes);
  }
  dist::fail_together(*job.ranks, [&] {
    if (recipe.dataset) set = recipe.dataset(split).first(limit);
    if (recipe.framing) set = data::reframe(*set, *recipe.framing, decoding_of(settings, recipe, split));
    check(set->size() > 0, "{} has no {} {}", data_name(settings, recipe), training ? "training" : "test",
          sample_noun(*set));
  });
  return *set;
}

std::string part_read(const Settings& settings, data::Split split, const data::Dataset& set) {
  return settings.dataset.empty() ? "" : data::part_of_published(settings.dataset, split, set.size());
}

void note_part(const std::string& part, data::Names& notes) {
  if (!part.empty()) notes.push_back("Using " + part);
}

/// The recipe may describe its whole set, of which --limit-train has kept the first samples.
data::Selection selection_for(const data::Dataset& set, const Recipe& recipe, const Settings& settings) {
  data::Selection selection = recipe.selection(set);
  for (Tensor* values : {&selection.weights, &selection.lengths}) {
    if (set.size() == settings.limit_train && values->defined()) *values = values->slice(0, 0, set.size());
  }
  data::Sampler(set.size(), {.selection = selection}).order(0);  // It throws before a run has begun.
  return selection;
}

}  // namespace

std::optional<std::vector<int64_t>> labels_among(const data::Names& known, const data::Names& classes) {
  const data::ClassIndex index(known);
  std::vector<int64_t> labels;
  for (const std::string& name : classes) {
    const std::optional<int64_t> label = index.find(valid_utf8(name));
    if (!label) return std::nullopt;
    labels.push_back(*label);
  }
  return labels;
}

data::FolderOptions folder_options(const Settings& settings, const data::Framing& framing) {
  return {.framing = framing,
          .decoding = decoding_of(settings),
          .test_share = settings.test_share,
          .seed = static_cast<uint64_t>(settings.split_seed),
          .layout = static_cast<data::FolderLayout>(std::ranges::find(kLayoutNames, settings.layout) -
                                                    kLayoutNames.begin()),
          .labels = {settings.labels, settings.name_column, settings.label_column}};
}

data::FolderSurvey survey_folder(const Settings& settings, const data::FolderOptions& options) {
  check(is_folder(settings.data),
        "{} isn't a folder; name an image folder with --data, or a set with --dataset", settings.data);
  data::FolderSurvey survey = data::survey_folder(settings.data, options);
  check(std::ranges::any_of(survey.train.by_class, [](const auto& entry) { return !entry.second.empty(); }),
        "{} has no class folders with pictures; name a table of their labels with --labels, or for a "
        "published set in it, add --dataset{}{}",
        settings.data, survey.notes.empty() ? "" : ". ", a_few_of(survey.notes, ". "));
  return survey;
}

void check_classes(const data::FolderSurvey& survey) {
  check(survey.train.by_class.size() > 1,
        "there is only one class, \"{}\", by {}; put each class's pictures in a folder of its own, or name a "
        "table of their labels with --labels",
        survey.train.by_class.begin()->first, survey.train.description);
  std::map<std::string, std::string> by_stored_name;
  for (const auto& [name, paths] : survey.train.by_class) {
    const std::string& first = by_stored_name.emplace(valid_utf8(name), name).first->second;
    check(first == name,
          "the names of the classes \"{}\" and \"{}\" aren't UTF-8, so they would be saved as one; rename "
          "their folders in UTF-8",
          first, name);
  }
}

bool reads_folder(const Settings& settings, const Recipe& recipe) {
  return settings.dataset.empty() && !recipe.dataset;
}

RunData read_run_data(const Invocation& job, Recipe& recipe, const data::Fingerprints& trained, bool is_new,
                      const data::FolderSurvey* survey) {
  const Settings& settings = job.settings;
  std::optional<RunData> sets;
  if (reads_folder(settings, recipe)) {
    dist::fail_together(*job.ranks, [&] { sets = read_folder(job, recipe, trained, is_new, survey); });
    if (survey != nullptr) return *std::move(sets);
  } else {
    const data::Dataset train = read_split(job, recipe, data::Split::train);
    sets = {.train = train,
            .test = recipe.has_test_set ? read_split(job, recipe, data::Split::test) : train.first(0)};
    if (recipe.has_test_set) sets->test_part = part_read(settings, data::Split::test, sets->test);
    note_part(part_read(settings, data::Split::train, train), sets->notes);
    note_part(sets->test_part, sets->notes);
  }
  if (recipe.selection)
    dist::fail_together(*job.ranks, [&] { sets->selection = selection_for(sets->train, recipe, settings); });
  sets->train = sets->train.to(job.device);
  sets->test = sets->test.to(job.device);
  if (sets->validation) sets->validation = sets->validation->to(job.device);
  return *std::move(sets);
}

TestData read_test_data(const Invocation& job, const data::Framing& framing,
                        const data::Fingerprints& trained, const data::FolderSurvey* survey) {
  const Recipe recipe{.framing = framing};
  std::optional<TestData> test;
  if (reads_folder(job.settings)) {
    dist::fail_together(*job.ranks, [&] {
      FolderReader reader(job, recipe, trained, survey);
      for (const std::string& note : reader.splitter().survey().notes) warn(job, note);
      test = reader.test_set();
    });
  } else {
    test = {.set = read_split(job, recipe, data::Split::test)};
    note_part(part_read(job.settings, data::Split::test, test->set), test->notes);
  }
  return *std::move(test);
}

const char* sample_noun(const data::Dataset& set) { return set.tensors().empty() ? "images" : "samples"; }

std::string describe(const data::Dataset& set, std::optional<uint32_t> checksum) {
  return fmt::format("{} {} with checksum {:08x}", set.size(), sample_noun(set),
                     checksum ? *checksum : set.checksum());
}

std::string describe(const data::Selection& selection) {
  std::string text = "each sample once";
  if (selection.weights.defined()) {
    text = fmt::format("{} draws {} replacement by weights with checksum {:08x}",
                       selection.samples > 0 ? selection.samples : selection.weights.numel(),
                       selection.replacement ? "with" : "without", data::checksum(selection.weights));
  }
  if (!selection.lengths.defined()) return text;
  return text + fmt::format(", grouped by lengths with checksum {:08x}", data::checksum(selection.lengths));
}

bool fits_description(const data::Dataset& set, const std::string& description, const Settings& settings) {
  return description == describe(set) ||
         description ==
             describe(set, data::checksum_if_kept_otherwise(set, static_cast<int>(settings.workers)));
}

std::string data_name(const Settings& settings, const Recipe& recipe) {
  if (recipe.dataset) return "the program's data set";
  return settings.dataset.empty() ? settings.data : settings.dataset + " in " + settings.data;
}

}  // namespace wick::trainer
