#pragma once

// The records of metrics.jsonl. docs/apps.md describes their fields.

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace wick::trainer {

struct StepRecord {
  int64_t epoch, step;
  double loss, accuracy, elapsed;
};

struct EpochRecord {
  int64_t epoch, step;
  double lr, train_loss;
  int64_t train_correct, train_total;
  double train_seconds, test_loss;
  int64_t test_correct, test_total;

  /// At most 1.
  double train_accuracy() const {
    return static_cast<double>(train_correct) / static_cast<double>(train_total);
  }
  double test_accuracy() const { return static_cast<double>(test_correct) / static_cast<double>(test_total); }
};

using Record = std::variant<StepRecord, EpochRecord>;

std::string to_json(const Record& record);

struct Metrics {
  std::vector<Record> records;
  int64_t bad_lines = 0;  ///< Whole lines that aren't records, and were left out.
};

Metrics read_metrics(const std::string& path);

}  // namespace wick::trainer
