#include <fmt/format.h>

#include <charconv>
#include <sstream>

#include <wick/apps/trainer/store/checkpoint_file.h>
#include <wick/data/checksum.h>
#include <wick/data/safetensors.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

constexpr const char* kFormat = "wick-checkpoint";
constexpr const char* kVersion = "1";

/// Calls `visit(prefix, totals)` for the unfinished epoch's sums, and for the best evaluation's if there is
/// one.
template <class AnyProgress, class Visit>
void each_totals(AnyProgress& progress, bool has_best, Visit visit) {
  visit(std::string("epoch."), progress.totals);
  if (has_best) visit(std::string("best."), progress.best.test);
}

/// Calls `visit(key, number)` for each number of a RunProgress, for writing and for reading.
template <class AnyProgress, class Visit>
void each_number(AnyProgress& progress, bool has_best, Visit visit) {
  visit("progress.epoch", progress.epoch);
  visit("progress.position", progress.position);
  visit("progress.step", progress.step);
  visit("progress.dropout_calls", progress.dropout_calls);
  visit("progress.nonfinite_steps", progress.nonfinite_steps);
  visit("progress.seconds", progress.seconds);
  visit("epoch.seconds", progress.epoch_seconds);
  if (has_best) {
    visit("best.epoch", progress.best.epoch);
    visit("best.step", progress.best.step);
  }
  each_totals(progress, has_best, [&](const std::string& prefix, auto& totals) {
    visit(prefix + "loss", totals.loss);
    visit(prefix + "correct", totals.correct);
    visit(prefix + "samples", totals.samples);
    for (auto& [name, metric] : totals.metrics) {
      visit(fmt::format("{}sum.{}", prefix, name), metric.sum);
      visit(fmt::format("{}samples.{}", prefix, name), metric.samples);
    }
    for (auto& [name, metric] : totals.functions)
      visit(fmt::format("{}value.{}", prefix, name), metric.value);
  });
}

std::string checksum_of(const NamedTensors& tensors, const data::Metadata& metadata) {
  uint32_t sum = data::checksum(tensors);
  for (const auto& [key, value] : metadata) {
    if (key != "checksum") sum = data::checksum(fmt::format("{}={}\n", key, value), sum);
  }
  return fmt::format("{:08x}", sum);
}

}  // namespace

data::Metadata to_metadata(const RunProgress& progress) {
  data::Metadata metadata = {{"format", kFormat}, {"version", kVersion}};
  const bool has_best = progress.best.step > 0;
  each_number(progress, has_best,
              [&](const std::string& key, auto number) { metadata[key] = fmt::format("{}", number); });
  each_totals(progress, has_best, [&](const std::string& prefix, const Totals& totals) {
    if (totals.unclassified) metadata[prefix + "unclassified"] = "1";
    for (const auto& [name, metric] : totals.functions)
      metadata[fmt::format("{}sums.{}", prefix, name)] = fmt::format("{}", fmt::join(metric.sums, ","));
  });
  return metadata;
}

void write_checkpoint_file(const std::string& path, const NamedTensors& tensors, data::Metadata metadata,
                           const RunProgress& progress) {
  for (const auto& [key, value] : to_metadata(progress)) metadata[key] = value;
  metadata["checksum"] = checksum_of(tensors, metadata);
  data::save_safetensors(path, tensors, metadata);
}

data::TensorFile read_checkpoint_file(const std::string& path) {
  data::TensorFile file = data::load_safetensors(path);
  const auto stored = file.metadata.find("checksum");
  check(stored != file.metadata.end() && stored->second == checksum_of(file.tensors, file.metadata),
        "{} doesn't match its checksum", path);
  return file;
}

RunProgress parse_progress(const std::string& path, data::Metadata metadata) {
  check(metadata["format"] == kFormat && metadata["version"] == kVersion,
        "{} has the format \"{}\", version {}, but this wick reads only version {} of \"{}\"", path,
        metadata["format"], metadata["version"], kVersion, kFormat);
  const auto parse = [&](const std::string& key, const std::string& text, bool has_sign, auto& number) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    check(error == std::errc{} && end == text.data() + text.size() && (has_sign || !(number < 0)),
          "{} has a bad {}: \"{}\"", path, key, text);
  };
  RunProgress progress;
  const bool has_best = metadata.contains("best.step");
  each_totals(progress, has_best, [&](const std::string& prefix, Totals& totals) {
    totals.unclassified = metadata.contains(prefix + "unclassified");
    const std::string sums = prefix + "sum.";
    const std::string lists = prefix + "sums.";
    for (const auto& [key, value] : metadata) {
      if (key.starts_with(sums)) totals.metrics[key.substr(sums.size())];
      if (!key.starts_with(lists)) continue;
      std::vector<double>& numbers = totals.functions[key.substr(lists.size())].sums;
      std::istringstream list(value);
      for (std::string text; std::getline(list, text, ',');) parse(key, text, true, numbers.emplace_back());
    }
  });
  each_number(progress, has_best, [&](const std::string& key, auto& number) {
    const bool has_sign = key.ends_with(".loss") || key.find(".sum.") != std::string::npos ||
                          key.find(".value.") != std::string::npos;
    parse(key, metadata[key], has_sign, number);
  });
  return progress;
}

}  // namespace wick::trainer
