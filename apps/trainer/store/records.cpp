#include <nlohmann/json.hpp>

#include <wick/apps/trainer/store/line_file.h>
#include <wick/apps/trainer/store/records.h>
#include <wick/data/file.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

int64_t count_in(const Json& json, const std::string& key) {
  const double value = number_or_nan(json.at(key));
  check(value >= 0 && value < 1e18, "its {} isn't a count", key);
  return static_cast<int64_t>(value);
}

MetricValues metrics_in(const Json& json, const std::string& key) {
  MetricValues metrics;
  if (!json.contains(key)) return metrics;
  for (const auto& [name, value] : json[key].get_ref<const Json::object_t&>())
    metrics[name] = number_or_nan(value);
  return metrics;
}

Json to_json(const StepRecord& record) {
  Json json = {{"event", "step"}, {"epoch", record.epoch}, {"step", record.step}, {"loss", record.loss}};
  if (record.accuracy) json["accuracy"] = *record.accuracy;
  json["elapsed"] = record.elapsed;
  if (!record.metrics.empty()) json["metrics"] = record.metrics;
  return json;
}

Json to_json(const EpochRecord& record) {
  Json json = {{"event", "epoch"}, {"epoch", record.epoch}, {"step", record.step}, {"lr", record.lr}};
  write_score(json, "train", record.train);
  json["train_seconds"] = record.train_seconds;
  write_score(json, "test", record.test);
  return json;
}

Record parse_record(const std::string& line) {
  const Json json = Json::parse(line);
  const auto number = [&](const char* key) { return number_or_nan(json.at(key)); };
  const int64_t epoch = count_in(json, "epoch");
  const int64_t step = count_in(json, "step");
  if (json.at("event") == "epoch")
    return EpochRecord{epoch,
                       step,
                       number("lr"),
                       read_score(json, "train"),
                       number("train_seconds"),
                       read_score(json, "test")};
  check(json.at("event") == "step", "its event is unknown");
  return StepRecord{epoch,
                    step,
                    number("loss"),
                    json.contains("accuracy") ? std::optional(number("accuracy")) : std::nullopt,
                    number("elapsed"),
                    metrics_in(json, "metrics")};
}

}  // namespace

void write_score(Json& json, const std::string& split, const Score& score) {
  json[split + "_loss"] = score.loss;
  if (score.correct) json[split + "_correct"] = *score.correct;
  json[split + "_total"] = score.total;
  if (!score.metrics.empty()) json[split + "_metrics"] = score.metrics;
}

Score read_score(const Json& json, const std::string& split) {
  Score score{.loss = number_or_nan(json.at(split + "_loss")),
              .total = count_in(json, split + "_total"),
              .metrics = metrics_in(json, split + "_metrics")};
  if (json.contains(split + "_correct")) score.correct = count_in(json, split + "_correct");
  return score;
}

std::string to_line(const Record& record) {
  return to_text(std::visit([](const auto& held) { return to_json(held); }, record));
}

Records read_records(const std::string& path) {
  const StoredLines stored = read_lines(path);
  Records read;
  for (const std::string& line : stored.lines) {
    const bool may_be_unfinished = &line == &stored.lines.back() && !stored.last_has_end;
    try {
      read.records.push_back(parse_record(line));
    } catch (const Error&) {
      ++read.bad_lines;
    } catch (const Json::exception&) {
      if (!may_be_unfinished) ++read.bad_lines;
    }
  }
  return read;
}

void drop_later_records(const std::string& path, int64_t epochs, int64_t steps) {
  const StoredLines stored = read_lines(path);
  std::string kept;
  for (const std::string& line : stored.lines) {
    try {
      const Json json = Json::parse(line);
      if (count_in(json, "step") > steps || (json.at("event") == "epoch" && count_in(json, "epoch") > epochs))
        break;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a line that is no record stays as it is.
    } catch (const Json::exception&) {
      if (&line == &stored.lines.back() && !stored.last_has_end) break;  // A crash has left it unfinished.
    }
    kept += line + '\n';
  }
  if (kept != data::read_file(path)) data::write_file(path, kept);
}

}  // namespace wick::trainer
