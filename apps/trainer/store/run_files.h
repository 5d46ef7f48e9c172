#pragma once

// The files of a run that other programs read, each to follow the folder's path.

namespace wick::trainer {

constexpr const char* kModelFile = "/model.safetensors";
constexpr const char* kOnnxFile = "/model.onnx";
constexpr const char* kMetricsFile = "/metrics.jsonl";
constexpr const char* kRecordFile = "/run.json";
/// The folder that keeps an overwritten run until its successor has weights.
constexpr const char* kEarlierRuns = "/before-overwrite";

}  // namespace wick::trainer
