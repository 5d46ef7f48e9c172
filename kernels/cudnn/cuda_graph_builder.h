#pragma once

// Writes a graph of cuDNN's operations on tensors of four dimensions, as a formula.

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include <wick/kernels/cudnn/cuda_descriptor.h>

namespace wick::kernels::cudnn {

using Sizes4 = std::array<int64_t, 4>;

/// A tensor of a graph.
struct Value {
  /// In memory, and aligned to 16 bytes. Its id is small, since it indexes a plan's Addresses.
  static Value stored(int64_t id, cudnnDataType_t type, const Sizes4& sizes, const Sizes4& strides);
  static Value dense(int64_t id, cudnnDataType_t type, const Sizes4& sizes);
  /// A float on the host, which is read when the plan is queued.
  static Value scalar(int64_t id);

  Sizes4 sizes, strides;
  Descriptor descriptor;
};

/// Each operation returns its result. Unless that is given, it is a float tensor that is never stored.
class GraphBuilder {
 public:
  using Result = std::optional<Value>;

  /// A tensor that is never stored.
  Value temporary(const Sizes4& sizes, cudnnDataType_t type = CUDNN_DATA_FLOAT);

  /// Of the last two dimensions. The right factor's heads may each serve a group of the left one's.
  Value matmul(const Value& left, const Value& right, const Result& result = {});
  /// Later operands are broadcast to the first.
  Value pointwise(cudnnPointwiseMode_t mode, const std::vector<Value>& operands, const Result& result = {});
  /// By default, along the last dimension.
  Value reduce(cudnnReduceTensorOp_t mode, const Value& input, const Result& result = {});
  /// Swaps the last two dimensions.
  Value transpose(const Value& input, cudnnDataType_t type);
  /// Keeps the lower triangle of each matrix, and sets the rest to a scalar.
  Value lower_triangle(const Value& input, const Value& rest);

  /// With `any_sizes`, only engines whose kernels serve other sizes too will take the graph.
  Descriptor finish(bool any_sizes) const;

 private:
  Value temporary(const Sizes4& sizes, const Sizes4& strides, cudnnDataType_t type);
  Value add_pointwise(const Descriptor& function, const std::vector<Value>& operands, Value result);

  int64_t next_id_ = 1000;
  std::vector<Descriptor> operations_;
};

}  // namespace wick::kernels::cudnn
