#include <nlohmann/json.hpp>

#include <algorithm>

#include <wick/apps/trainer/store/records.h>
#include <wick/apps/trainer/store/run_record.h>
#include <wick/apps/trainer/store/versions.h>
#include <wick/config.h>
#include <wick/data/file.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json to_json(const std::vector<FlagValue>& flags) {
  Json settings = Json::object();
  for (const FlagValue& flag : flags) {
    std::string name = flag.name;
    std::ranges::replace(name, '-', '_');
    settings[name] =
        flag.given ? std::visit([](const auto& held) { return Json(held); }, flag.value) : Json();
  }
  return settings;
}

Json to_json(const RunRecord::Result& result) {
  Json json = {{"accuracy", result.accuracy() ? Json(*result.accuracy()) : Json()}};
  write_score(json, "test", result.test);
  json["epoch"] = result.epoch;
  json["step"] = result.step;
  return json;
}

std::string text_of(const Json& scalar) {
  return scalar.is_null()                            ? ""
         : scalar.is_boolean() || scalar.is_number() ? scalar.dump()
                                                     : scalar.get<std::string>();
}

std::vector<FlagValue> settings_in(const Json& settings) {
  std::vector<FlagValue> flags;
  for (const auto& [key, value] : settings.get_ref<const Json::object_t&>()) {
    std::string name = key;
    std::ranges::replace(name, '_', '-');
    std::string text;
    for (const Json& element : value) text += (text.empty() ? "" : ",") + text_of(element);
    if (value.is_boolean()) {
      flags.push_back({name, value.get<bool>()});
    } else if (!text.empty()) {
      flags.push_back({name, text});
    }
  }
  return flags;
}

Score result_in(const std::string& path, const Json& result) {
  try {
    Score score = read_score(result, "test");
    check(score.total > 0 || !score.correct, "it is of no test samples");
    return score;
  } catch (const Error& error) {
    fail("{} has a bad result: {}", path, error.what());
  }
}

Json versions() {
  return {{"wick", WICK_VERSION},
          {"compiler", __VERSION__},
          {"cuda", or_null(cuda_version())},
          {"mpi", or_null(mpi_version())}};
}

}  // namespace

void write_run_record(const std::string& path, const RunRecord& record) {
  const Json json = {{"app", record.app},
                     {"finished", record.finished},
                     {"failure", or_null(record.failure)},
                     {"result", record.result ? to_json(*record.result) : Json()},
                     {"data_notes", record.data_notes},
                     {"validates", record.validates},
                     {"command", record.command},
                     {"directory", record.directory},
                     {"settings", to_json(record.settings)},
                     {"tags", record.tags},
                     {"model", {{"parameters", record.parameters}, {"summary", record.model}}},
                     {"optimizer", record.optimizer},
                     {"scheduler", or_null(record.scheduler)},
                     {"versions", versions()},
                     {"git_commit", or_null(record.commit)},
                     {"ranks", record.ranks},
                     {"device", record.device}};
  data::write_file(path, to_text(json, 2) + "\n");
}

RunRecord read_run_record(const std::string& path) {
  try {
    const Json json = Json::parse(data::read_file(path));
    RunRecord record{.app = json.at("app"),
                     .command = json.at("command"),
                     .directory = json.at("directory"),
                     .settings = settings_in(json.at("settings")),
                     .tags = json.at("tags"),
                     .model = json.at("model").at("summary"),
                     .parameters = json.at("model").at("parameters"),
                     .optimizer = json.at("optimizer"),
                     .scheduler = text_of(json.at("scheduler")),
                     .commit = text_of(json.at("git_commit")),
                     .ranks = json.at("ranks"),
                     .device = json.at("device"),
                     .data_notes = json.value("data_notes", std::vector<std::string>()),
                     .validates = json.value("validates", false),
                     .finished = json.at("finished"),
                     .failure = text_of(json.value("failure", Json()))};
    if (const Json& result = json.at("result"); !result.is_null()) {
      record.result = {result.at("epoch"), result.at("step"), result_in(path, result)};
    }
    return record;
  } catch (const Json::exception& error) {
    fail("{} isn't a run's record: {}", path, error.what());
  }
}

}  // namespace wick::trainer
