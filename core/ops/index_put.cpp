// Indexing by several tensors.
#include <algorithm>
#include <numeric>

#include <wick/core/ops/elementwise.h>
#include <wick/core/shape.h>
#include <wick/kernels/runtime/check.h>

namespace wick {
namespace {

/// The values as a tensor that can be written to the target.
Tensor values_for(const char* name, const Tensor& target, const Operand& values) {
  if (!values.tensor.defined()) return Tensor::full({}, values.number, {target.dtype(), target.device()});
  check_same_device(name, target, values.tensor);
  check(values.tensor.dtype() == target.dtype(), "{}: the values are {}, but the tensor is {}", name,
        values.tensor.dtype(), target.dtype());
  return values.tensor;
}

/// A tensor whose indexed dimensions are joined into one, and the places along that which the indices name.
/// As in NumPy, it stays where those dimensions were if they are neighbours, and otherwise comes first.
struct JoinedIndices {
  JoinedIndices(const char* name, const Tensor& x, const Tensors& indices) : order(x.dim()) {
    const auto is_indexed = [&](int each) { return each < std::ssize(indices) && indices[each].defined(); };
    const auto count = static_cast<int>(std::ranges::count_if(indices, &Tensor::defined));
    check(count > 0 && std::ssize(indices) <= x.dim(),
          "{}: the tensor {} takes from 1 to {} indices, but got {}", name, x.shape(), x.dim(),
          count > 0 ? indices.size() : 0);
    std::iota(order.begin(), order.end(), 0);
    const auto first = std::ranges::find_if(order, is_indexed);
    dim = std::all_of(first, first + count, is_indexed) ? *first : 0;
    std::stable_partition(order.begin() + dim, order.end(), is_indexed);

    for (int each = dim; each < dim + count; ++each) {
      const Tensor& index = indices[order[each]];
      const int64_t size = x.size(order[each]);
      check_same_device(name, x, index);
      check(index.dtype() == DType::int64,
            "{}: an index must be int64, but is {}; for a mask, use masked_select or masked_fill", name,
            index.dtype());
      const auto wrap = [](Input i, Input n) { return where((i < 0) * (i >= -n), i + n, i); };
      Tensor own = formula("index", wrap)(index, size);
      // Looking an index up checks its range, which its sum with the others would hide.
      if (count > 1)
        own =
            Tensor::arange(size, {DType::int64, x.device()}).index_select(0, own.flatten()).view(own.shape());
      if (places.defined()) broadcast_shape(name, places.shape(), own.shape());
      places = places.defined() ? places * size + own : own;
    }
    arranged = x.permute(order);
    lines = arranged.flatten(dim, dim + count - 1);
    picked = lines.shape();
    picked.insert(picked.erase(picked.begin() + dim), places.shape().begin(), places.shape().end());
  }

  std::vector<int> order;
  int dim;
  Tensor arranged, lines, places;
  Shape picked;  ///< The shape of the elements that are named.
};

}  // namespace

Tensor Tensor::index(const std::vector<Tensor>& indices) const {
  const JoinedIndices joined("index", *this, indices);
  return joined.lines.index_select(joined.dim, joined.places.flatten()).view(joined.picked);
}

Tensor Tensor::index_put(const std::vector<Tensor>& indices, const Operand& values, bool accumulate) const {
  const JoinedIndices joined("index_put", *this, indices);
  Tensor source = values_for("index_put", *this, values);
  while (source.dim() > std::ssize(joined.picked) && source.size(0) == 1) source = source.squeeze(0);
  broadcast_strides("index_put", source, joined.picked);
  Shape sizes = joined.lines.shape();
  Shape along(sizes.size(), 1);
  sizes[joined.dim] = along[joined.dim] = joined.places.numel();
  source = source.expand(joined.picked).reshape(sizes);
  const Tensor places = joined.places.reshape(along).expand(sizes);
  const Tensor lines = accumulate ? joined.lines.scatter_add(joined.dim, places, source)
                                  : joined.lines.scatter(joined.dim, places, source);
  std::vector<int> back(dim());
  for (int each = 0; each < dim(); ++each) back[joined.order[each]] = each;
  return lines.reshape(joined.arranged.shape()).permute(back);
}

}  // namespace wick
