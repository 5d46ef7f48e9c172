#pragma once

// The files of a run that other programs read, each to follow the folder's path.

#include <sys/stat.h>

#include <string>

namespace wick::trainer {

constexpr const char* kModelFile = "/model.safetensors";
constexpr const char* kMetricsFile = "/metrics.jsonl";
constexpr const char* kRecordFile = "/run.json";

inline bool is_folder(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

}  // namespace wick::trainer
