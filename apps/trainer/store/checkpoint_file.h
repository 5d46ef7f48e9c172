#pragma once

// docs/reference/formats.md describes the file.

#include <cstdint>
#include <string>

#include <wick/apps/trainer/loop/progress.h>
#include <wick/data/weights.h>

namespace wick::trainer {

/// The metadata that holds a run's progress, with the format and its version.
data::Metadata to_metadata(const RunProgress& progress);

/// Writes host tensors and metadata, to which it adds the format, the progress and a checksum.
void write_checkpoint_file(const std::string& path, const NamedTensors& tensors, data::Metadata metadata,
                           const RunProgress& progress);

/// Throws if the file is damaged.
data::TensorFile read_checkpoint_file(const std::string& path);

/// Throws unless the metadata has this format and version.
RunProgress parse_progress(const std::string& path, data::Metadata metadata);

}  // namespace wick::trainer
