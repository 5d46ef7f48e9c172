#pragma once

// Arithmetic on shapes and strides. Errors start with the name of the operation that asked.

#include <optional>
#include <span>

#include <wick/core/tensor.h>

namespace wick {

int64_t count_elements(const Shape& shape);

/// Throws unless a tensor can have this shape.
void check_shape(const Shape& shape);

Shape dense_strides(const Shape& shape, Layout layout = Layout::contiguous);

/// Whether two layouts put this shape's elements in the same order.
bool same_order(const Shape& shape, Layout first, Layout second);

/// Turns a dimension, which may count from the end, into one of [0, dims). A scalar has the dimension 0.
int wrap_dim(const char* operation, int dim, int dims);

/// For each dimension, whether it is listed. An empty list stands for all.
std::vector<bool> marked_dims(const char* operation, const std::vector<int>& listed, int dims);

/// Replaces a size of -1 so that `wanted` has as many elements as `current`.
Shape infer_shape(const char* operation, const Shape& current, Shape wanted);

/// The strides that show the same elements in the same order under another shape, if there are any.
std::optional<Shape> view_strides(const Shape& shape, const Shape& strides, const Shape& wanted);

Shape broadcast_shape(const char* operation, const Shape& left, const Shape& right);

/// A tensor's strides once it is broadcast to a shape.
Shape broadcast_strides(const char* operation, const Tensor& tensor, const Shape& shape);

/// The dimensions of an element-wise result from its outermost in memory to its innermost. As in PyTorch, the
/// first operand that orders two dimensions decides. Undefined operands are skipped.
std::vector<int> memory_order(std::span<const Tensor> operands, const Shape& shape);

/// A planned, dense tensor with that order.
Tensor planned_in_order_of(std::span<const Tensor> operands, const Shape& shape, DType dtype, Device device);
inline Tensor planned_like(const Tensor& tensor, DType dtype) {
  return planned_in_order_of({&tensor, 1}, tensor.shape(), dtype, tensor.device());
}

}  // namespace wick
