// Writing a model's structs to a file, as Protocol Buffers.
#pragma once

#include <cstdint>
#include <string>

#include <wick/data/onnx/model.h>

namespace wick::onnx {

struct WriteOptions {
  /// A model that would be larger keeps its weights in a second file. Protocol Buffers can't be 2 GiB long.
  int64_t largest_file = INT32_MAX;
  /// A new file gets the permissions of this one, if it exists.
  std::string permissions_of;
};

/// Replaces a file atomically. External data goes beside it, into `<name>.<checksum>.data`, so the old model
/// keeps its own until the new one is whole.
void write_model(const std::string& path, const Model& model, const WriteOptions& options = {});

/// Removes such a file, if it exists, and its external data.
void remove_model(const std::string& path);

/// A node as a file holds it.
std::string encoded(const Node& node);

}  // namespace wick::onnx
