#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include <wick/apps/trainer/recipe.h>
#include <wick/apps/trainer/support/invocation.h>
#include <wick/data/folders/splitter.h>

namespace wick::trainer {

/// In the order of data::FolderLayout's values.
inline constexpr std::array<const char*, 5> kLayoutNames = {"detect", "plain", "classes", "splits", "inner"};

data::FolderOptions folder_options(const Settings& settings, const data::Framing& framing);

/// Each class's number among the `known` ones of some weights; nothing if they lack one.
std::optional<std::vector<int64_t>> labels_among(const data::Names& known, const data::Names& classes);

/// What the image folder that the settings name holds.
data::FolderSurvey survey_folder(const Settings& settings, const data::FolderOptions& options);

/// Throws if a classifier would have nothing to tell apart, or if weights couldn't store the classes' names.
void check_classes(const data::FolderSurvey& survey);

struct RunData {
  data::Dataset train, test;
  std::optional<data::Dataset> validation;
  /// As in a ModelCard: the training pictures, and those that the first weights had learned from.
  std::string trained;
  data::Names notes;          ///< Sentences on what the sets lack or leave out.
  std::string test_part;      ///< Such as "7 of CIFAR-10's 10,000 test images"; empty for a whole set.
  data::Selection selection;  ///< The recipe's, for the training set.
};

/// Whether the job's --data is an image folder, which needs the recipe's framing.
bool reads_folder(const Settings& settings, const Recipe& recipe = {});

/// A collective that reads the recipe's own sets, or else those that the job's settings name, after any
/// download, onto the job's device. No held-out picture of a folder is among `trained` or the training
/// pictures. If the run `is_new`, a folder's 16-bit pictures decide the framing's `sample_bits`.
///
/// A caller that has surveyed the folder itself, for other labels than classes, gives that `survey`. It has
/// yet to add those labels, so its sets stay on the host.
RunData read_run_data(const Invocation& job, Recipe& recipe, const data::Fingerprints& trained, bool is_new,
                      const data::FolderSurvey* survey = nullptr);

struct TestData {
  data::Dataset set;
  data::Names notes;
  int64_t left_out = 0;  ///< The pictures that were trained on.
};

/// The same for the test set alone, on the host.
TestData read_test_data(const Invocation& job, const data::Framing& framing,
                        const data::Fingerprints& trained, const data::FolderSurvey* survey = nullptr);

/// What messages call that set.
std::string data_name(const Settings& settings, const Recipe& recipe = {});

/// "images", or "samples" for a set of tensors.
const char* sample_noun(const data::Dataset& set);

/// A set's size and checksum, by which ranks and resumes tell whether they have the same data.
std::string describe(const data::Dataset& set, std::optional<uint32_t> checksum = {});

/// The same for how the training set's epochs are drawn.
std::string describe(const data::Selection& selection);

/// Whether describe() gave this text for the set, be it held then and streamed now, or the reverse.
bool fits_description(const data::Dataset& set, const std::string& description, const Settings& settings);

}  // namespace wick::trainer
