#include <cmath>

#include <wick/apps/trainer/json.h>
#include <wick/apps/trainer/metrics.h>
#include <wick/data/file.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

// These call `visit(key, number)` for each field, for writing and for reading.

template <class Visit>
void each_field(StepRecord& record, Visit visit) {
  visit("epoch", record.epoch);
  visit("step", record.step);
  visit("loss", record.loss);
  visit("accuracy", record.accuracy);
  visit("elapsed", record.elapsed);
}

template <class Visit>
void each_field(EpochRecord& record, Visit visit) {
  visit("epoch", record.epoch);
  visit("step", record.step);
  visit("lr", record.lr);
  visit("train_loss", record.train_loss);
  visit("train_correct", record.train_correct);
  visit("train_total", record.train_total);
  visit("train_seconds", record.train_seconds);
  visit("test_loss", record.test_loss);
  visit("test_correct", record.test_correct);
  visit("test_total", record.test_total);
}

Record parse_record(const std::string& line) {
  JsonMembers members(line);
  const std::string& event = members.texts["event"];
  check(event == "step" || event == "epoch", "its event is unknown");
  Record record = event == "step" ? Record(StepRecord{}) : Record(EpochRecord{});
  const auto read = [&]<class Number>(const char* key, Number& number) {
    check(members.numbers.contains(key), "it has no {}", key);
    const double value = members.numbers[key];
    check(std::is_floating_point_v<Number> || (value >= 0 && value < 1e18), "its {} isn't a count", key);
    number = static_cast<Number>(value);
  };
  std::visit([&](auto& held) { each_field(held, read); }, record);
  return record;
}

}  // namespace

std::string to_json(const Record& record) {
  std::string json =
      fmt::format(R"({{"event":"{}")", std::holds_alternative<StepRecord>(record) ? "step" : "epoch");
  const auto write = [&](const char* key, auto number) {
    json += fmt::format(R"(,"{}":{})", key, json_number(static_cast<double>(number)));
  };
  std::visit([&](auto held) { each_field(held, write); }, record);
  return json + "}";
}

Metrics read_metrics(const std::string& path) {
  const std::string text = data::read_file(path);
  Metrics metrics;
  for (size_t begin = 0, end = 0; (end = text.find('\n', begin)) != std::string::npos; begin = end + 1) {
    try {
      metrics.records.push_back(parse_record(text.substr(begin, end - begin)));
    } catch (const Error&) {
      ++metrics.bad_lines;
    }
  }
  return metrics;
}

}  // namespace wick::trainer
