#pragma once

#include <cstdint>

#include <wick/core/tensor.h>

namespace wick::nn {

/// The keys and values that a layer of causal attention has seen, so that generating a token costs only that
/// token's own work. It is for use under NoGrad. Copies would share their memory, so there are none.
class KeyValueCache {
 public:
  KeyValueCache() = default;
  KeyValueCache(KeyValueCache&&) = default;
  KeyValueCache& operator=(KeyValueCache&&) = default;

  /// Takes the queries, keys and values [batch, heads, length, features] of the places that follow those seen
  /// so far. Returns their attention to themselves and to all earlier places.
  Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value);

  /// The number of places seen.
  int64_t length() const { return length_; }

 private:
  Tensor keys_, values_;  ///< With room for further places.
  int64_t length_ = 0;
};

}  // namespace wick::nn
