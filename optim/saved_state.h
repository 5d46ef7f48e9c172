#pragma once

// What the state dicts of this folder share.

#include <string_view>
#include <unordered_map>

#include <wick/core/tensor.h>

namespace wick::optim {

/// The names are views of those in `state`.
std::unordered_map<std::string_view, Tensor> by_name(const NamedTensors& state);

/// One int64 on the host.
Tensor pack_count(int64_t count);

/// A double's bits as one int64 on the host: no dtype would hold its value exactly.
Tensor pack_double(double value);

/// These read an entry that check_state() has passed, from any device.
int64_t read_count(const NamedTensors& saved, std::string_view name);
double read_double(const NamedTensors& saved, std::string_view name);

/// The saved state, and from its owner's those entries under `prefix` that it lacks. The first files that
/// wick wrote have fewer of them.
NamedTensors completed(NamedTensors saved, const NamedTensors& own, std::string_view prefix);

/// Throws unless a saved state has the keys, shapes and dtypes of its owner's. A file may have a mask as
/// uint8.
void check_state(std::string_view owner, const NamedTensors& own, const NamedTensors& saved);

/// Copies a state that check_state() has passed into the tensors of its owner's.
void copy_state(const NamedTensors& own, const NamedTensors& saved);

}  // namespace wick::optim
