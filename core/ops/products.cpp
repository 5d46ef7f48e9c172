// Products of a tensor's own elements. They are trees of multiplications, so their gradients divide by
// nothing, and are right at zeros.
#include <algorithm>

#include <wick/core/ops/elementwise.h>
#include <wick/core/ops/resize.h>
#include <wick/core/shape.h>
#include <wick/kernels/runtime/host_device.h>

namespace wick {
namespace {

Tensor as_factors(const Tensor& x) { return x.to(is_floating(x.dtype()) ? DType::float32 : DType::int64); }

/// Adds ones before and after a dimension's elements. A negative count cuts.
Tensor between_ones(const Tensor& x, int dim, int64_t before, int64_t after) {
  if (before == 0 && after == 0) return x;
  Shape sizes(2L * (x.dim() - dim - 1));
  sizes.insert(sizes.end(), {before, after});
  return nn::pad(x, sizes, {.value = 1});
}

Tensor product_of_up_to_eight(const Tensors& pieces) {
  const auto multiply = [](Input a, Input b, Input c, Input d, Input e, Input f, Input g, Input h) {
    return (a * b) * (c * d) * ((e * f) * (g * h));
  };
  Operands factors(pieces.begin(), pieces.end());
  factors.resize(8, 1);
  return formula("prod", multiply).results(std::move(factors))[0];
}

Tensor product_along(const Tensor& x, int dim) {
  if (x.size(dim) == 0) return x.sum(dim, true) + 1;
  Tensors pieces = x.chunk(8, dim);
  pieces.back() = between_ones(pieces.back(), dim, 0, pieces[0].size(dim) - pieces.back().size(dim));
  const Tensor products = product_of_up_to_eight(pieces);
  return products.size(dim) == 1 ? products : product_along(products, dim);
}

/// Along the middle of three dimensions. Each block of four starts from the product of the blocks before it.
Tensor running_products(const Tensor& lines) {
  const int64_t size = lines.size(1);
  const int64_t blocks = ceil_div(size, 4);
  const Tensors x = between_ones(lines, 1, 0, 4 * blocks - size)
                        .reshape({lines.size(0), blocks, 4, lines.size(2)})
                        .unbind(2);
  const Operand start =
      blocks > 1 ? Operand(running_products(between_ones(product_of_up_to_eight(x), 1, 1, -1))) : 1;
  const auto within = [](Input s, Input a, Input b, Input c, Input d) {
    return std::vector{s * a, s * a * b, s * a * b * c, s * a * b * c * d};
  };
  const Tensor products =
      stack(formula("cumprod", within).results({start, x[0], x[1], x[2], x[3]}), 2).flatten(1, 2);
  return size == 4 * blocks ? products : products.slice(1, 0, size).contiguous();
}

}  // namespace

Tensor Tensor::prod(const Dims& dims, bool keepdim) const {
  const std::vector<bool> reduced = marked_dims("prod", dims.list, dim());
  const Tensor x = autocast_to_float(*this);
  Shape result;
  for (int each = 0; each < dim(); ++each) {
    if (keepdim || !reduced[each]) result.push_back(reduced[each] ? 1 : size(each));
  }
  Tensor products = as_factors(x);
  if (std::ranges::count(reduced, false) == 0) {
    products = product_along(products.flatten(), 0);
  } else {
    for (int each = 0; each < dim(); ++each) {
      if (reduced[each]) products = product_along(products, each);
    }
  }
  return products.view(result).to(is_floating(dtype()) ? x.dtype() : DType::int64);
}

Tensor Tensor::cumprod(int dim) const {
  dim = wrap_dim("cumprod", dim, this->dim());
  const Tensor x = autocast_to_float(*this);
  const Shape sizes = this->dim() == 0 ? Shape{1} : shape();
  const Shape lines{count_elements({sizes.begin(), sizes.begin() + dim}), sizes[dim],
                    count_elements({sizes.begin() + dim + 1, sizes.end()})};
  return running_products(as_factors(x).reshape(lines))
      .view(shape())
      .to(is_floating(dtype()) ? x.dtype() : DType::int64);
}

}  // namespace wick
