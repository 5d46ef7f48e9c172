#include <charconv>

#include <wick/apps/trainer/checkpoint_file.h>
#include <wick/data/checksum.h>
#include <wick/data/safetensors.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

constexpr const char* kFormat = "wick-checkpoint";
constexpr const char* kVersion = "1";

/// Calls `visit(key, number)` for each number of a Progress, for writing and for reading.
template <class AnyProgress, class Visit>
void each_number(AnyProgress& progress, Visit visit) {
  visit("progress.epoch", progress.epoch);
  visit("progress.position", progress.position);
  visit("progress.step", progress.step);
  visit("progress.dropout_calls", progress.dropout_calls);
  visit("progress.nonfinite_steps", progress.nonfinite_steps);
  visit("progress.metrics_bytes", progress.metrics_bytes);
  visit("progress.seconds", progress.seconds);
  visit("epoch.loss", progress.sums.loss);
  visit("epoch.seconds", progress.sums.seconds);
  visit("epoch.correct", progress.sums.correct);
  visit("epoch.samples", progress.sums.samples);
}

std::string checksum_of(const NamedTensors& tensors, const data::Metadata& metadata) {
  uint32_t sum = data::checksum(tensors);
  for (const auto& [key, value] : metadata) {
    if (key != "checksum") sum = data::checksum(fmt::format("{}={}\n", key, value), sum);
  }
  return fmt::format("{:08x}", sum);
}

}  // namespace

void write_checkpoint_file(const std::string& path, const NamedTensors& tensors, data::Metadata metadata,
                           const Progress& progress) {
  metadata["format"] = kFormat;
  metadata["version"] = kVersion;
  each_number(progress, [&](const char* key, auto number) { metadata[key] = fmt::format("{}", number); });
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

Progress parse_progress(const std::string& path, data::Metadata metadata) {
  check(metadata["format"] == kFormat && metadata["version"] == kVersion,
        "{} has the format \"{}\", version {}, but this wick reads only version {} of \"{}\"", path,
        metadata["format"], metadata["version"], kVersion, kFormat);
  Progress progress;
  each_number(progress, [&](const char* key, auto& number) {
    const std::string& text = metadata[key];
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    check(error == std::errc{} && end == text.data() + text.size() && !(number < 0),
          "{} has a bad {}: \"{}\"", path, key, text);
  });
  return progress;
}

}  // namespace wick::trainer
