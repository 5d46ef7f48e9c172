// An event file is a row of TFRecords, each of which holds one tensorflow.Event in Protocol Buffers'
// encoding.

#include <fmt/core.h>
#include <protozero/pbf_writer.hpp>

#include <bit>
#include <chrono>
#include <filesystem>
#include <string_view>

#include <wick/apps/trainer/store/tensorboard.h>
#include <wick/data/file.h>
#include <wick/data/host_bytes.h>

namespace wick::trainer {
namespace {

using data::bytes_of;

constexpr std::string_view kPrefix = "events.out.tfevents.", kSuffix = ".wick";

// Field numbers, from TensorBoard's event.proto and summary.proto.
enum EventField : uint8_t { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };
enum ValueField : uint8_t { kTag = 1, kSimpleValue = 2 };
constexpr int kSummaryValue = 1, kSessionStatus = 1, kSessionStart = 1;

/// CRC-32C, rotated and offset as TFRecords have it.
std::string masked_checksum(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (0x82f63b78U * (crc & 1));
  }
  return bytes_of(std::rotr(~crc, 15) + 0xa282ead8U);
}

/// A record of an event, with one field besides its time and its step.
std::string event(double time, int64_t step, EventField field, const std::string& content) {
  std::string body;
  protozero::pbf_writer fields(body);
  fields.add_double(kWallTime, time);
  fields.add_int64(kStep, step);
  fields.add_bytes(field, content);
  const std::string length = bytes_of(uint64_t{body.size()});
  return length + masked_checksum(length) + body + masked_checksum(body);
}

/// A summary of one value. Summaries that are joined make one of all their values.
std::string scalar(const std::string& name, double value) {
  std::string entry, summary;
  protozero::pbf_writer fields(entry);
  fields.add_string(kTag, name);
  fields.add_float(kSimpleValue, static_cast<float>(value));
  protozero::pbf_writer(summary).add_message(kSummaryValue, entry);
  return summary;
}

/// A loss, an accuracy if there is one, and a task's metrics, each under a group such as "test/".
std::string scalars(const std::string& group, double loss, std::optional<double> accuracy,
                    const MetricValues& metrics) {
  std::string all = scalar(group + "loss", loss);
  if (accuracy) all += scalar(group + "accuracy", *accuracy);
  for (const auto& [name, value] : metrics) all += scalar(group + name, value);
  return all;
}

std::string scalars(const std::string& group, const Score& score) {
  return score.total == 0 ? "" : scalars(group, score.loss, score.accuracy(), score.metrics);
}

double now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// TensorBoard takes a folder's files in the order of their names. Its Python reader never gets past one that
/// was removed under it, so the latest is only emptied. The new one takes over its permissions.
std::string replace_files(const std::string& folder) {
  std::string latest;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kPrefix) || !name.ends_with(kSuffix)) continue;
    if (entry.file_size() == 0) {
      std::filesystem::remove(entry);
    } else {
      std::filesystem::resize_file(entry, 0);
      latest = entry.path();
    }
  }
  std::string path = fmt::format("{}/{}{:.6f}{}", folder, kPrefix, now(), kSuffix);
  const LineFile made(path, 0);
  data::copy_permissions(latest, path);
  return path;
}

}  // namespace

EventFile::EventFile(const std::string& folder, const std::vector<Record>& earlier, double elapsed)
    : began_(now() - elapsed), latest_(began_), file_(replace_files(folder), 0) {
  // A session's start makes a reader forget all that it has from that step on.
  std::string session;
  protozero::pbf_writer(session).add_enum(kSessionStatus, kSessionStart);
  std::string events =
      event(began_, 0, kFileVersion, "brain.Event:2") + event(began_, 0, kSessionLog, session);
  for (const Record& record : earlier) events += event_of(record);
  file_.append_whole(events);
}

void EventFile::add(const Record& record) {
  latest_ = now();
  file_.append_whole(event_of(record));
}

std::string EventFile::event_of(const Record& record) {
  if (const auto* one = std::get_if<StepRecord>(&record)) {
    latest_ = began_ + one->elapsed;
    return event(latest_, one->step, kSummary, scalars("step/", one->loss, one->accuracy, one->metrics));
  }
  const auto& epoch = std::get<EpochRecord>(record);
  return event(latest_, epoch.step, kSummary,
               scalars("train/", epoch.train) + scalar("train/lr", epoch.lr) + scalars("test/", epoch.test));
}

}  // namespace wick::trainer
