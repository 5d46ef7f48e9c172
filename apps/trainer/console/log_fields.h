#pragma once

#include <cstdint>
#include <string>

namespace wick::trainer {

struct StoredRun;

/// The values that printed lines can show. Lines, in recipe.h, says what each is.
struct LogFields {
  std::string settings;
  int64_t batch_size = 0;
  double lr = 0;

  int64_t epoch = 0, epochs = 0;
  int64_t batch = 0, batches = 0;
  int64_t seen = 0, samples = 0;
  int64_t step = 0;
  double loss = 0, accuracy = 0;

  double train_loss = 0, test_loss = 0;
  int64_t correct = 0, total = 0;
  double seconds = 0;
  std::string metrics, train_metrics, test_metrics, speed;
  const char* sample_noun = "images";
  const char* held_out = "test";
};

/// The fields that are known before a run's first step.
LogFields first_fields(const StoredRun& run);

/// Returns part / whole in percent, or 0 if whole is 0.
double percent(int64_t part, int64_t whole);

/// Fills in one of a recipe's patterns. Throws if it names an unknown field.
std::string fill(const std::string& pattern, const LogFields& fields);

}  // namespace wick::trainer
