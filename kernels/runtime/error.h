#pragma once

#include <stdexcept>

namespace wick {

/// What wick throws. The message names the operation, what came and what was expected.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Memory ran out, even with the cache emptied. The thread may free tensors and go on.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace wick
