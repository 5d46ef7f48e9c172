#pragma once

// What an earlier run means for the data that a job reads now.

#include <string>

#include <wick/apps/trainer/datasets/load_data.h>
#include <wick/apps/trainer/store/weights.h>
#include <wick/apps/trainer/support/invocation.h>
#include <wick/data/folders/fingerprints.h>

namespace wick::trainer {

/// Points the settings at the data that the weights in a run's folder were trained and tested on.
void use_data_of(const std::string& run_folder, Settings& settings);

/// A collective: the pictures that the weights at `source` have learned from, for a job on an image folder.
/// If their card doesn't list those, their run's training set is read again. Should that have changed, it
/// throws if the job's folder is that run's, or is said to be by `has_same_data`.
data::Fingerprints trained_pictures(const Invocation& job, const std::string& source, const ModelCard& card,
                                    bool has_same_data = false);

/// A collective that reads a training job's data as the run that it resumes did, and holds out no picture
/// that its first weights have learned from. It settles what the recipe's framing leaves to the data.
/// `survey` is as for read_run_data().
RunData read_job_data(Invocation& job, Recipe& recipe, const data::FolderSurvey* survey = nullptr);

}  // namespace wick::trainer
