// Between the C interface's arrays and tensors.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include <wick/apps/predict/predict.h>
#include <wick/core/graph/graph.h>

namespace wick::predict {

/// A WickArray, and all that it points to.
class HeldArray {
 public:
  /// Describes an input or an output.
  explicit HeldArray(GraphPort port);
  /// Holds an output's values.
  HeldArray(GraphPort port, const Tensor& values);
  HeldArray(const HeldArray&) = delete;
  HeldArray& operator=(const HeldArray&) = delete;
  ~HeldArray() = default;

  const GraphPort& port() const { return port_; }
  const WickArray& array() const { return array_; }

 private:
  GraphPort port_;
  WickArray array_;
  Tensor values_;
  std::vector<int32_t> narrowed_;
};

/// Copies of the given arrays, in the order of the wanted ones. Throws std::invalid_argument unless they fit.
std::vector<Tensor> tensors_for(const std::deque<HeldArray>& wanted, std::span<const WickArray> given,
                                Device device);

}  // namespace wick::predict
