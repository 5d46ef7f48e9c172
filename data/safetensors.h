#pragma once

#include <map>
#include <string>

#include <wick/core/tensor.h>

namespace wick::data {

using Metadata = std::map<std::string, std::string>;

struct TensorFile {
  NamedTensors tensors;  ///< Contiguous, on the CPU, in the order of the file's header.
  Metadata metadata;
};

/// Replaces a file atomically. Tensors may have any strides and be on any device: the bytes depend only on
/// their order, names, dtypes, shapes and values, and on the metadata.
void save_safetensors(const std::string& path, const NamedTensors& tensors, const Metadata& metadata = {});

/// Reads a file. F64 becomes float32, BOOL uint8, and narrower integers int64.
TensorFile load_safetensors(const std::string& path);

}  // namespace wick::data
