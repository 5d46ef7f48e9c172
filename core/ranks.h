#pragma once

#include <string_view>

#include <wick/core/tensor.h>

namespace wick {

/// What an operation that spans a job's ranks needs of them. A dist::Communicator is one.
class Ranks {
 public:
  virtual ~Ranks() = default;

  virtual int size() const = 0;
  virtual void all_gather(const Tensor& own, const Tensor& all, std::string_view label) = 0;
  virtual void all_reduce_sum(const Tensor& tensor) = 0;
};

}  // namespace wick
