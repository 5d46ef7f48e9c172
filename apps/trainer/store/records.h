// The records of metrics.jsonl. docs/reference/formats.md describes their fields.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <wick/apps/trainer/score.h>
#include <wick/apps/trainer/support/json.h>

namespace wick::trainer {

struct StepRecord {
  int64_t epoch, step;
  double loss;
  std::optional<double> accuracy;
  double elapsed;
  MetricValues metrics;
};

struct EpochRecord {
  int64_t epoch, step;
  double lr;
  Score train;
  double train_seconds;
  Score test;
};

using Record = std::variant<StepRecord, EpochRecord>;

std::string to_line(const Record& record);

struct Records {
  std::vector<Record> records;
  int64_t bad_lines = 0;  ///< Whole lines that aren't records, and were left out.
};

Records read_records(const std::string& path);

/// For a resume: ends the file before its first record that is later than these complete epochs and steps.
/// It goes by what the records say, since an editor may have changed their lengths and their line ends.
void drop_later_records(const std::string& path, int64_t epochs, int64_t steps);

/// Adds a score to an object, as members whose names start with `split`, such as "test_loss".
void write_score(Json& json, const std::string& split, const Score& score);
/// Throws an Error or a Json::exception if those members are missing or bad.
Score read_score(const Json& json, const std::string& split);

}  // namespace wick::trainer
