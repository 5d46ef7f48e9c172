#pragma once

#include <cstdint>
#include <functional>

namespace wick {

/// What some code did, as far as a graph of it would depend on that.
struct Digest {
  uint64_t hash = 0;                ///< Of its operations, with their numbers and the tensors that they used.
  const char* host_work = nullptr;  ///< Something that no graph could repeat, such as "runs a hook".
  bool keeps_results = false;       ///< Whether any of its results has outlived it.
  bool changes_in_place = false;    ///< Whether it has assigned to a tensor from before.
  /// Whether it has a function with a backward of its own, whose kernels may take numbers that no record
  /// shows.
  bool has_own_function = false;
};

/// Runs the code or, with `only_traces`, has its operations described but not computed.
Digest digest_of(const std::function<void()>& code, bool only_traces = false);

}  // namespace wick
