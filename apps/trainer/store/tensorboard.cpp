// An event file is a row of TFRecords, each of which holds one tensorflow.Event in Protocol Buffers'
// encoding. Writing the eight fields that scalars need takes less than linking that library would.

#include <fmt/core.h>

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
enum EventField : uint8_t { wall_time = 1, step = 2, file_version = 3, summary = 5, session_log = 7 };
enum ValueField : uint8_t { tag = 1, simple_value = 2 };
constexpr int kSummaryValue = 1, kSessionStatus = 1, kSessionStart = 1;

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

// A field's key has its number, and in its low three bits how the value is encoded.
std::string field(int number, int64_t value) { return varint(number << 3) + varint(value); }
std::string field(int number, double value) { return varint(number << 3 | 1) + bytes_of(value); }
std::string field(int number, float value) { return varint(number << 3 | 5) + bytes_of(value); }
std::string field(int number, const std::string& value) {
  return varint(number << 3 | 2) + varint(value.size()) + value;
}

/// CRC-32C, rotated and offset as TFRecords have it.
std::string masked_checksum(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (0x82f63b78U * (crc & 1));
  }
  return bytes_of(std::rotr(~crc, 15) + 0xa282ead8U);
}

std::string event(double time, int64_t at_step, const std::string& content) {
  const std::string body = field(wall_time, time) + field(step, at_step) + content;
  const std::string length = bytes_of(uint64_t{body.size()});
  return length + masked_checksum(length) + body + masked_checksum(body);
}

std::string scalar(const std::string& name, double value) {
  return field(kSummaryValue, field(tag, name) + field(simple_value, static_cast<float>(value)));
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
  std::string events = event(began_, 0, field(file_version, std::string("brain.Event:2"))) +
                       event(began_, 0, field(session_log, field(kSessionStatus, int64_t{kSessionStart})));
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
    return event(latest_, one->step,
                 field(summary, scalars("step/", one->loss, one->accuracy, one->metrics)));
  }
  const auto& epoch = std::get<EpochRecord>(record);
  return event(latest_, epoch.step,
               field(summary, scalars("train/", epoch.train) + scalar("train/lr", epoch.lr) +
                                  scalars("test/", epoch.test)));
}

}  // namespace wick::trainer
