#include <algorithm>
#include <numeric>
#include <utility>

#include <wick/core/shape.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/loops/strided_indexer.h>
#include <wick/kernels/runtime/check.h>

namespace wick {

int64_t count_elements(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies{});
}

void check_shape(const Shape& shape) {
  check(shape.size() <= kernels::kMaxDims, "a tensor has at most {} dimensions, but {} has {}",
        kernels::kMaxDims, shape, shape.size());
  int64_t bytes = sizeof(int64_t);
  for (const int64_t size : shape) {
    check(size >= 0, "the shape {} has a negative size", shape);
    check(!__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes), "the shape {} is too large",
          shape);
  }
}

Shape dense_strides(const Shape& shape, Layout layout) {
  const bool channels_last = layout == Layout::channels_last && shape.size() == 4;
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t place = shape.size(); place-- > 0;) {
    constexpr size_t nhwc[] = {0, 2, 3, 1};
    const size_t dim = channels_last ? nhwc[place] : place;
    strides[dim] = stride;
    stride *= std::max<int64_t>(shape[dim], 1);
  }
  return strides;
}

bool same_order(const Shape& shape, Layout first, Layout second) {
  return first == second || shape.size() != 4 || shape[1] == 1 || shape[2] * shape[3] == 1;
}

int wrap_dim(const char* operation, int dim, int dims) {
  const int limit = std::max(dims, 1);
  check(dim >= -limit && dim < limit, "{}: the dimension {} is out of range; it must lie from {} to {}",
        operation, dim, -limit, limit - 1);
  return dim < 0 ? dim + limit : dim;
}

std::vector<bool> marked_dims(const char* operation, const std::vector<int>& listed, int dims) {
  std::vector<bool> marked(std::max(dims, 1), listed.empty());
  for (const int given : listed) {
    const int dim = wrap_dim(operation, given, dims);
    check(!marked[dim], "{}: the dimension {} is given twice", operation, dim);
    marked[dim] = true;
  }
  return marked;
}

std::vector<int> memory_order(std::span<const Tensor> operands, const Shape& shape) {
  std::vector<Shape> strides;
  strides.reserve(operands.size());
  for (const Tensor& operand : operands) {
    if (operand.defined()) strides.push_back(broadcast_strides("broadcasting", operand, shape));
  }
  // Positive if the first should lie outside the second, and zero if no operand tells.
  const auto compare = [&](int first, int second) {
    for (const Shape& own : strides) {
      if (own[first] == 0 || own[second] == 0) continue;
      if (own[first] != own[second]) return own[first] > own[second] ? 1 : -1;
      if (shape[first] > shape[second]) return 1;
    }
    return 0;
  };
  // That is no total order, so each dimension, from the last, moves inward past those that should lie
  // outside.
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  for (auto next = std::ssize(order) - 2; next >= 0; --next) {
    for (auto moving = next, inner = next + 1; inner < std::ssize(order); ++inner) {
      const int verdict = compare(order[inner], order[moving]);
      if (verdict < 0) break;
      if (verdict > 0) std::swap(order[inner], order[std::exchange(moving, inner)]);
    }
  }
  return order;
}

Tensor planned_in_order_of(std::span<const Tensor> operands, const Shape& shape, DType dtype, Device device) {
  if (const Tensor& first = *std::ranges::find_if(operands, &Tensor::defined); first.shape() == shape) {
    for (const Layout layout : {Layout::contiguous, Layout::channels_last}) {
      if (first.is_contiguous(layout)) return planned(shape, {dtype, device, layout});
    }
  }
  check_shape(shape);
  const std::vector<int> order = memory_order(operands, shape);
  Shape strides(shape.size());
  int64_t stride = 1;
  for (const int dim : std::vector(order.rbegin(), order.rend())) {
    strides[dim] = stride;
    stride *= std::max<int64_t>(shape[dim], 1);
  }
  return planned(shape, strides, dtype, device);
}

Shape infer_shape(const char* operation, const Shape& current, Shape wanted) {
  const Shape asked = wanted;
  const int64_t count = count_elements(current);
  if (const auto unknown = std::ranges::find(wanted, -1); unknown != wanted.end()) {
    check(std::ranges::count(wanted, -1) == 1, "{}: only one size of {} may be -1", operation, asked);
    *unknown = 1;
    check_shape(wanted);
    const int64_t known = count_elements(wanted);
    check(known > 0, "{}: the -1 in {} could be any size", operation, asked);
    *unknown = count / known;
  }
  check_shape(wanted);
  check(count_elements(wanted) == count, "{}: the shape {} doesn't fit the {} elements of {}", operation,
        asked, count, current);
  return wanted;
}

std::optional<Shape> view_strides(const Shape& shape, const Shape& strides, const Shape& wanted) {
  Shape result = dense_strides(wanted);
  if (count_elements(shape) <= 1) return result;
  // From the innermost dimension out, `left` evenly spaced elements are still to be dealt out.
  size_t source = shape.size();
  int64_t left = 1;
  int64_t stride = 1;
  for (size_t dim = wanted.size(); dim-- > 0;) {
    while (left % wanted[dim] != 0) {
      if (shape[--source] == 1) continue;
      if (left == 1) stride = strides[source];
      if (strides[source] != left * stride) return std::nullopt;
      left *= shape[source];
    }
    result[dim] = stride;
    stride *= wanted[dim];
    left /= wanted[dim];
  }
  return result;
}

Shape broadcast_shape(const char* operation, const Shape& left, const Shape& right) {
  Shape result = left.size() >= right.size() ? left : right;
  const Shape& shorter = left.size() >= right.size() ? right : left;
  auto size = result.rbegin();
  for (auto other = shorter.rbegin(); other != shorter.rend(); ++other, ++size) {
    check(*size == *other || *size == 1 || *other == 1,
          "{}: the shapes {} and {} can't be broadcast together", operation, left, right);
    if (*size == 1) *size = *other;
  }
  return result;
}

Shape broadcast_strides(const char* operation, const Tensor& tensor, const Shape& shape) {
  const Shape& own = tensor.shape();
  bool fits = own.size() <= shape.size();
  Shape strides(shape.size(), 0);
  for (size_t dim = 0; fits && dim < own.size(); ++dim) {
    const size_t place = shape.size() - own.size() + dim;
    fits = own[dim] == shape[place] || own[dim] == 1;
    if (own[dim] == shape[place]) strides[place] = tensor.strides()[dim];
  }
  check(fits, "{}: the shape {} can't be broadcast to {}", operation, own, shape);
  return strides;
}

}  // namespace wick
