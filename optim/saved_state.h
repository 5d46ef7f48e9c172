#pragma once

// What the state dicts of this folder share.

#include <string_view>

#include <wick/core/tensor.h>

namespace wick::optim {

/// One int64 on the host.
Tensor pack_count(int64_t count);

/// A double's bits as one int64 on the host: no dtype would hold its value exactly.
Tensor pack_double(double value);
double unpack_double(const Tensor& bits);

/// The tensor of this name; undefined if there is none.
Tensor find_tensor(const NamedTensors& state, std::string_view name);

/// Copies a saved state into the tensors of its owner's. Throws, having copied nothing, unless both have the
/// same keys, shapes and dtypes.
void copy_state(std::string_view owner, const NamedTensors& own, const NamedTensors& saved);

}  // namespace wick::optim
