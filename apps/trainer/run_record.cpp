#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include <wick/apps/trainer/run_record.h>
#include <wick/config.h>
#include <wick/data/file.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

using Json = nlohmann::ordered_json;

/// Paths and tags needn't be UTF-8.
std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json to_json(const std::vector<FlagValue>& flags) {
  Json settings = Json::object();
  for (const FlagValue& flag : flags) {
    std::string name = flag.name;
    std::ranges::replace(name, '-', '_');
    settings[name] =
        flag.given() ? std::visit([](const auto& held) { return Json(held); }, flag.value) : Json();
  }
  return settings;
}

Json to_json(const RunRecord::Result& result) {
  return {{"accuracy", result.accuracy()},
          {"test_loss", result.test_loss},
          {"test_correct", result.test_correct},
          {"test_total", result.test_total},
          {"epoch", result.epoch},
          {"step", result.step}};
}

Json versions() {
  return {{"wick", WICK_VERSION},
          {"compiler", __VERSION__},
          {"cuda", or_null(WICK_CUDA_VERSION)},
          {"mpi", or_null(WICK_MPI_VERSION)}};
}

}  // namespace

void write_run_record(const std::string& path, const RunRecord& record) {
  const Json json = {{"app", record.app},
                     {"finished", record.finished},
                     {"result", record.result ? to_json(*record.result) : Json()},
                     {"command", record.command},
                     {"settings", to_json(record.settings)},
                     {"tags", record.tags},
                     {"model", {{"parameters", record.parameters}, {"summary", record.model}}},
                     {"optimizer", record.optimizer},
                     {"scheduler", or_null(record.scheduler)},
                     {"versions", versions()},
                     {"git_commit", or_null(record.commit)},
                     {"ranks", record.ranks},
                     {"device", record.device}};
  data::write_file(path, dump(json, 2) + "\n");
}

RunRecord read_run_record(const std::string& path) {
  try {
    const Json json = Json::parse(data::read_file(path));
    RunRecord record{.app = json.at("app"), .tags = json.at("tags"), .finished = json.at("finished")};
    if (const Json& commit = json.at("git_commit"); !commit.is_null()) record.commit = commit;
    if (const Json& result = json.at("result"); !result.is_null()) {
      const Json& loss = result.at("test_loss");
      record.result = {result.at("epoch"), result.at("step"), loss.is_null() ? NAN : loss.get<double>(),
                       result.at("test_correct"), result.at("test_total")};
      check(record.result->test_total > 0, "{} has a result of no test images", path);
    }
    return record;
  } catch (const Json::exception& error) {
    fail("{} isn't a run's record: {}", path, error.what());
  }
}

std::string json_list(const std::vector<std::string>& texts) { return dump(texts, -1); }

}  // namespace wick::trainer
