#include <algorithm>
#include <filesystem>

#include <wick/apps/trainer/cli/common_flags.h>
#include <wick/apps/trainer/cli/earlier_run.h>
#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/datasets/load_data.h>
#include <wick/apps/trainer/store/checkpoint.h>
#include <wick/apps/trainer/store/migration.h>
#include <wick/apps/trainer/store/run_files.h>
#include <wick/apps/trainer/store/run_record.h>
#include <wick/apps/trainer/support/json.h>
#include <wick/apps/trainer/support/paths.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

/// A successor that has no weights yet has set the files of the weights' own run aside.
std::string files_of_weights(const std::string& run_folder) {
  const std::string aside = run_folder + kEarlierRuns + "/1";
  return exists(aside + kRecordFile) ? aside : run_folder;
}

bool lies_within(const std::string& path, const std::string& folder) {
  std::error_code ignored;
  const auto whole = [&](const std::string& name) {
    return (std::filesystem::weakly_canonical(name, ignored) / "").string();
  };
  return whole(path).starts_with(whole(folder));
}

/// Throws if the folder no longer gives the training set that the run's checkpoint describes.
data::Fingerprints read_training_pictures(const Settings& then, const ModelCard& card,
                                          const std::optional<data::Metadata>& checkpoint) {
  data::FolderOptions options = folder_options(then, card.framing);
  options.framing.migration = migration_for_own_data(card);
  options.decoding.memory = 0;
  if (then.skip_bad) options.skip = [](const std::string& /*message*/) {};
  const data::FolderSurvey survey = survey_folder(then, options);
  const data::Names classes = survey.train.classes();
  if (std::ranges::all_of(classes, [&](const std::string& name) { return valid_utf8(name) == name; }))
    options.classes = card.classes;
  const data::Dataset set =
      data::dataset_of(data::FolderSplitter(survey, options).training(then.limit_train), options);
  if (checkpoint && checkpoint->contains("run.training set"))
    check(fits_description(set, checkpoint->at("run.training set"), then), "its training set has changed");
  return data::fingerprints_of(set.originals()->paths, options.decoding.workers);
}

data::Fingerprints recover_trained_pictures(const Invocation& job, const std::string& source,
                                            const ModelCard& card, bool has_same_data) {
  const std::filesystem::path path = std::filesystem::absolute(source);
  const std::string run = path.string().ends_with(kModelFile) ? path.parent_path() : path;
  if (!exists(files_of_weights(run) + kRecordFile)) return {};
  const Settings& now = job.settings;
  Settings then{.workers = now.workers};
  use_data_of(run, then);
  if (!then.dataset.empty()) return {};
  const bool is_its_folder = has_same_data || lies_within(now.data, then.data);
  if (has_same_data || !is_folder(then.data)) then.data = now.data;
  if (has_same_data) then.labels = now.labels;
  const std::optional<data::Metadata> checkpoint = checkpoint_metadata(files_of_weights(run));
  if (!checkpoint && !is_its_folder) return {};
  if (!checkpoint)
    warn(job, fmt::format("{} has no checkpoint, so a change of its pictures since it trained can't be seen",
                          source));
  try {
    return read_training_pictures(then, card, checkpoint);
  } catch (const Error& error) {
    check(!is_its_folder,
          "{} doesn't list the pictures that it trained on, and {} no longer shows which they were ({}), so "
          "some "
          "might be scored; restore that folder, or use one that has only new pictures",
          source, then.data, error.what());
    return {};
  }
}

/// The pictures that the model has learned from before this job.
data::Fingerprints trained_before(const Invocation& job, const std::optional<ModelCard>& resumed) {
  if (resumed) return data::parse_fingerprints(resumed->trained);
  const std::string& weights = job.settings.weights;
  // Only rank 0 needs to have the file, and a published model lists no pictures.
  const bool is_local = !dist::broadcast_text(*job.ranks, exists(weights) ? weights : "").empty();
  return is_local ? trained_pictures(job, weights, shared_card(*job.ranks, weights)) : data::Fingerprints();
}

}  // namespace

void use_data_of(const std::string& run_folder, Settings& settings) {
  const RunRecord record = read_run_record(files_of_weights(run_folder) + kRecordFile);
  std::vector<std::string> arguments = {"--layout=plain"};  // That of a record which names none.
  for (const FlagValue& flag : record.settings) {
    if (flag.name == "skip-bad" && flag.text() == "true") arguments.emplace_back("--skip-bad");
    if (flag.name == "layout") arguments.push_back("--layout=" + migrated_layout(flag.text()));
    for (const char* name : {"data", "dataset", "limit-train", "limit-test", "test-share", "split-seed",
                             "labels", "name-column", "label-column", "ignore-value"}) {
      if (flag.name == name) arguments.push_back(fmt::format("--{}={}", name, flag.text()));
    }
  }
  parse_flags(record.app, "", all_flags(settings), arguments);
  // A relative path is more likely to hold where the run was started than here.
  for (std::string* path : {&settings.data, &settings.labels}) {
    const auto as_it_was = std::filesystem::path(record.directory) / *path;
    if (!path->empty() && trainer::exists(as_it_was)) *path = as_it_was;
  }
}

data::Fingerprints trained_pictures(const Invocation& job, const std::string& source, const ModelCard& card,
                                    bool has_same_data) {
  if (!card.trained.empty()) return data::parse_fingerprints(card.trained);
  std::string text;
  dist::fail_together(*job.ranks, [&] {
    if (job.leads() && card.framing.size > 0)
      text = data::fingerprints_as_text(recover_trained_pictures(job, source, card, has_same_data));
  });
  return data::parse_fingerprints(dist::broadcast_text(*job.ranks, text));
}

RunData read_job_data(Invocation& job, Recipe& recipe, const data::FolderSurvey* survey) {
  const std::optional<ModelCard> resumed =
      recipe.framing ? resumed_card(*job.ranks, job.settings) : std::nullopt;
  if (resumed) {
    data::Framing& framing = *recipe.framing;
    framing.upright = resumed->framing.upright;
    framing.on_background = resumed->framing.on_background;
    framing.sample_bits = resumed->framing.sample_bits;
    framing.migration = migration_for_own_data(*resumed);
    // The release that had that decoder knew no other layout.
    if (framing.migration.decodes_jpegs_with_stb) job.settings.layout = "plain";
  }
  for (FlagValue& flag : job.flags) {
    if (flag.name != "layout") continue;
    flag.value = job.settings.layout;
    // Its default has changed since that run began, and the sets' checksums show whether that matters.
    if (job.settings.resume && (!resumed || resumed->predates_fingerprints)) flag.scope = Scope::job;
  }
  return read_run_data(
      job, recipe, reads_folder(job.settings, recipe) ? trained_before(job, resumed) : data::Fingerprints(),
      !resumed, survey);
}

}  // namespace wick::trainer
