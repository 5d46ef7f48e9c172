#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include <wick/apps/trainer/store/records.h>
#include <wick/apps/trainer/store/run_record.h>
#include <wick/apps/trainer/store/versions.h>
#include <wick/config.h>
#include <wick/data/file.h>
#include <wick/data/formats/json_file.h>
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
  // Another program may have saved a whole number as 5.0, which its flag wouldn't take.
  if (scalar.is_number_float()) return fmt::to_string(scalar.get<double>());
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

RunRecord record_in(const Json& json) {
  using data::member;
  using Texts = std::vector<std::string>;
  RunRecord record{.app = member<std::string>(json, "app"),
                   .command = member<Texts>(json, "command"),
                   .directory = member<std::string>(json, "directory"),
                   .settings = settings_in(json.at("settings")),
                   .tags = member<Tags>(json, "tags"),
                   .model = member<std::string>(json.at("model"), "summary"),
                   .parameters = member<int64_t>(json.at("model"), "parameters"),
                   .optimizer = member<std::string>(json, "optimizer"),
                   .scheduler = text_of(json.at("scheduler")),
                   .commit = text_of(json.at("git_commit")),
                   .ranks = member<int>(json, "ranks"),
                   .device = member<std::string>(json, "device"),
                   .data_notes = member(json, "data_notes", Texts()),
                   .validates = member(json, "validates", false),
                   .finished = member<bool>(json, "finished"),
                   .failure = text_of(json.value("failure", Json())),
                   .onnx_failure = text_of(json.value("onnx_failure", Json()))};
  if (const Json& result = json.at("result"); !result.is_null()) {
    record.result = {member<int64_t>(result, "epoch"), member<int64_t>(result, "step"),
                     read_score(result, "test")};
    check(record.result->test.total > 0 || !record.result->test.correct, "its result is of no test samples");
  }
  return record;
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
                     {"onnx_failure", or_null(record.onnx_failure)},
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
  const std::string text = data::read_file(path);
  try {
    return record_in(Json::parse(text));
  } catch (const std::exception& error) {
    fail("{} isn't a run's record: {}", path, error.what());
  }
}

}  // namespace wick::trainer
