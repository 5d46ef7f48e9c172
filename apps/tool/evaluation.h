#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <wick/apps/tool/classifier.h>
#include <wick/apps/trainer/support/invocation.h>
#include <wick/data/dataset.h>

namespace wick::tool {

/// What a model made of one sample. Classes have the model's numbers.
struct Prediction {
  int64_t label, guess;
  int64_t place;      ///< The label's in the ranking, from 0.
  double confidence;  ///< The guess's probability.
  double loss;
};

/// A model's prediction on each sample of a test set.
struct EvalResult {
  data::Dataset set;
  std::vector<std::string> classes;
  std::vector<std::string> notes;  ///< Sentences on what the set lacks or leaves out.
  int64_t left_out = 0;            ///< The pictures that the model trained on.
  std::vector<Prediction> predictions;

  /// The samples whose label is among the model's first few guesses.
  int64_t right(int64_t guesses = 1) const;

  struct Tally {
    int64_t right = 0, total = 0;
  };
  std::vector<Tally> by_class() const;
};

/// A collective on the test set that the job's settings name, without the pictures that the model trained on.
/// `is_runs_own` says that the settings are those of the model's run. Classes are matched by their names, or
/// by their order where the model has none.
EvalResult evaluate(const trainer::Invocation& job, Classifier& classifier, int64_t batch_size,
                    bool is_runs_own);

}  // namespace wick::tool
