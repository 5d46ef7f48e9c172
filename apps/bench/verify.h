#pragma once

// Ways to check a result that stay cheap at full size. Each throws if it finds the result wrong.

#include <functional>
#include <vector>

#include <wick/core/tensor.h>

namespace wick::bench {

/// A copy of a tensor on the host, read an element at a time.
class Values {
 public:
  explicit Values(const Tensor& tensor) : host_(tensor.detach().to(Device::cpu).to(DType::float32)) {}
  double operator()(const Shape& index) const;

 private:
  Tensor host_;
};

/// Compares a few hundred scattered elements with a formula. About the share `dropped` of them must be 0
/// instead.
void check_samples(const Tensor& result, const std::function<double(const Shape&)>& expected,
                   double dropped = 0);

/// A function and its inputs, run forward and backward from a fixed gradient.
class Differentiated {
 public:
  using Function = std::function<Tensor(const std::vector<Tensor>&)>;

  /// Runs once.
  Differentiated(std::vector<Tensor> inputs, Function function);

  /// Runs again, keeping nothing.
  void operator()() const;

  const Tensor& output() const { return output_; }

  /// For a function that doubles when the chosen inputs do, as convolutions, ReLU and pools do. Then those
  /// inputs, weighted by their gradients, sum to the output weighted by its own (Euler's theorem).
  void check_homogeneous(const std::vector<int>& chosen) const;

  /// Compares the output and all gradients with those of the same function written in tensor arithmetic,
  /// which runs on the CPU in float32.
  void check_against(const Function& plain) const;

 private:
  std::vector<Tensor> inputs_;
  Function function_;
  Tensor output_, gradient_;
};

}  // namespace wick::bench
