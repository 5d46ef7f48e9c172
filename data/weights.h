#pragma once

#include <map>
#include <optional>
#include <string>

#include <wick/core/tensor.h>

namespace wick::data {

using Metadata = std::map<std::string, std::string>;

struct TensorFile {
  NamedTensors tensors;  ///< Contiguous, on the CPU, in the order of the file's header.
  Metadata metadata;
};

/// Reads safetensors, or a state dict that torch.save wrote, whichever the file holds. From a checkpoint it
/// takes timm's average of the weights, or else "state_dict", "model", "model_state_dict", "model_state" or
/// "net". Names and dtypes stay as they are stored, but float64 becomes float32, and integers that wick
/// has no dtype for become int64. A zip's checksums are verified. No code in a file runs.
/// For sharded weights, name their index, which ends in .index.json.
TensorFile load_weights(const std::string& path);

struct WeightsOptions {
  std::optional<DType> dtype;  ///< For the floating tensors, which by default keep their own.
  Metadata metadata;           ///< In a state dict's file it lies where torch.load doesn't look.
};

/// Replaces a file atomically: with safetensors if its name ends in .safetensors, and with a state dict for
/// torch.load(weights_only=True) if it ends in .pt, .pth or .bin. Throws if a finite value would overflow.
/// Both formats get a checksum, which load_weights() verifies.
void save_weights(const std::string& path, const NamedTensors& tensors, const WeightsOptions& options = {});

}  // namespace wick::data
