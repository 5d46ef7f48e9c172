// The operators that pick or place elements by their indices.
#include <algorithm>
#include <cmath>
#include <numeric>

#include <wick/data/onnx/operators/table.h>
#include <wick/data/onnx/operators/types.h>
#include <wick/kernels/runtime/check.h>

namespace wick::onnx {
namespace {

/// The second input as indices along an axis of the first, with the negative ones counted from its end.
Tensor indices_along(const Call& c, int axis) {
  const Tensor index = c[1];
  return where(index.lt(0), index + c.at(0).tensor.size(axis), index);
}

Tensor gather_slices(Call& c) {
  const int axis = c.get_axis(0);
  if (c.at(1).is_known && c.at(1).tensor.dim() == 0) return c[0].select(axis, c.at(1).read_int());
  Tensors indices(axis + 1);
  indices.back() = c[1];
  return c[0].index(indices);
}

/// The columns of the second input, which index the first one's dimensions after its batch's.
Tensors index_tuples(const Call& c, int64_t batch_dims) {
  const Tensor index = c[1];
  const Tensor& source = c.at(0).tensor;
  check(batch_dims >= 0 && batch_dims < index.dim() && batch_dims + index.size(-1) <= source.dim() &&
            std::equal(index.shape().begin(), index.shape().begin() + batch_dims, source.shape().begin()),
        "the indices {} don't fit the tensor {}", index.shape(), source.shape());
  check(batch_dims + index.size(-1) > 0, "wick doesn't support empty tuples of indices");
  Tensors indices;
  for (int dim = 0; dim < batch_dims; ++dim)
    indices.push_back(places_along(index.size(dim), dim, index.dim() - 1, c.device));
  for (const Tensor& column : index.unbind(-1)) indices.push_back(column);
  return indices;
}

bool adds_up(const Call& c) { return c.get_choice("reduction", {"none", "add"}) == "add"; }

Tensor scatter_tuples(Call& c) {
  const Tensor result = c[0].index_put(index_tuples(c, 0), c[2].to(c[0].dtype()), adds_up(c));
  return adds_up(c) ? cast(result, c.type()) : result;
}

Tensor scatter_elements(Call& c) {
  const int axis = c.get_axis(0);
  const Tensor values = c[2].to(c[0].dtype());
  return adds_up(c) ? cast(c[0].scatter_add(axis, indices_along(c, axis), values), c.type())
                    : c[0].scatter(axis, indices_along(c, axis), values);
}

/// The places at which a vector isn't zero.
Tensor places_of(const Tensor& vector) {
  return places_along(vector.numel(), 0, 1, vector.device()).masked_select(vector.ne(0));
}

Tensor compress(Call& c) {
  const Tensor places = places_of(c[1].flatten());
  return c.find("axis") == nullptr ? c[0].flatten().index_select(0, places)
                                   : c[0].index_select(c.get_axis(), places);
}

Tensor non_zero(Call& c) {
  c.types = {ElementType::int64};
  const Tensor x = c[0].dim() == 0 ? c[0].flatten() : c[0];
  const Tensor places = places_of(x.flatten());
  Tensors rows;
  for (int dim = 0; dim < x.dim(); ++dim)
    rows.push_back(places_along(x.size(dim), dim, x.dim(), c.device)
                       .expand(x.shape())
                       .flatten()
                       .index_select(0, places));
  return stack(rows);
}

Tensor one_hot_of(Call& c) {
  c.types = {c.type(2)};
  const double given = c.at(1).read_float();
  check(given >= 1 && given <= 1 << 24, "the depth must lie from 1 to 2^24, but is {}", given);
  check(c.at(2).tensor.shape() == Shape{2}, "it needs two values, but got {}", c.at(2).tensor.shape());
  const auto depth = static_cast<int64_t>(given);
  const int axis = wrap_axis(c.get_int("axis", -1), c.at(0).tensor.dim() + 1);
  const Tensor index = c[0].to(DType::int64).unsqueeze(axis);
  const Tensor is_hot =
      where(index.lt(0), index + depth, index).eq(places_along(depth, axis, index.dim(), c.device));
  return where(is_hot, c[2][1], c[2][0]);
}

Tensors top_k(Call& c) {
  c.types = {c.type(), ElementType::int64};
  const int64_t count = c.has(1) ? c.at(1).read_int() : c.get_int("k");
  const auto [values, indices] = c[0].topk(count, c.get_axis(-1), c.get_flag("largest", true));
  return {values, indices};
}

struct DetectedBox {
  /// The area that two share, over that which they cover.
  float overlap(const DetectedBox& other) const {
    float shared = 1;
    for (const int axis : {0, 1})
      shared *= std::max(0.0F, std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]));
    return shared == 0 ? 0 : shared / (area() + other.area() - shared);
  }
  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  float low[2], high[2];
};

std::vector<DetectedBox> boxes_from(const std::vector<double>& numbers, bool are_centred) {
  std::vector<DetectedBox> boxes(numbers.size() / 4);
  for (size_t i = 0; i < 2 * boxes.size(); ++i) {
    const auto first = static_cast<float>(numbers[i / 2 * 4 + i % 2]);
    const auto second = static_cast<float>(numbers[i / 2 * 4 + i % 2 + 2]);
    boxes[i / 2].low[i % 2] = are_centred ? first - second / 2 : std::min(first, second);
    boxes[i / 2].high[i % 2] = are_centred ? first + second / 2 : std::max(first, second);
  }
  return boxes;
}

/// Each choice depends on those before it, so the host makes them.
Tensor suppress_overlaps(Call& c) {
  const Shape& sizes = c.at(1).tensor.shape();
  check(sizes.size() == 3 && c.at(0).tensor.shape() == Shape{sizes[0], sizes[2], 4},
        "the boxes {} don't fit the scores {}", c.at(0).tensor.shape(), sizes);
  const int64_t most = c.has(2) ? c.at(2).read_int() : 0;
  const double most_overlap = c.has(3) ? c.at(3).read_float() : 0;
  const double least_score = c.has(4) ? c.at(4).read_float() : -INFINITY;
  const std::vector<DetectedBox> boxes = boxes_from(c[0].to_vector(), c.get_flag("center_point_box"));
  const std::vector<double> scores = c[1].to_vector();
  std::vector<double> chosen;
  for (int64_t row = 0; row * sizes[2] < std::ssize(scores); ++row) {
    const auto score = [&](int64_t box) { return scores[row * sizes[2] + box]; };
    const int64_t image = row / sizes[1];
    const DetectedBox* own = &boxes[image * sizes[2]];
    Shape order(sizes[2]);
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](int64_t box) { return !(score(box) > least_score); });
    std::ranges::stable_sort(order, std::greater(), score);
    Shape kept;
    for (const int64_t box : order) {
      const auto hides = [&](int64_t better) { return own[box].overlap(own[better]) > most_overlap; };
      if (std::ssize(kept) >= most || std::ranges::any_of(kept, hides)) continue;
      kept.push_back(box);
      for (const int64_t index : {image, row % sizes[1], box}) chosen.push_back(static_cast<double>(index));
    }
  }
  return Tensor::from(chosen, {std::ssize(chosen) / 3, 3}, {DType::int64, c.device});
}

}  // namespace

Operators index_operators() {
  return {
      {"Gather", "tt", "axis", gather_slices},
      {"GatherElements", "tt", "axis",
       [](Call& c) { return c[0].gather(c.get_axis(0), indices_along(c, c.get_axis(0))); }},
      {"GatherND", "tt", "batch_dims",
       [](Call& c) { return c[0].index(index_tuples(c, c.get_int("batch_dims", 0))); }},
      {"Scatter", "ttt", "axis", scatter_elements},
      {"ScatterElements", "ttt", "axis reduction", scatter_elements},
      {"ScatterND", "ttt", "reduction", scatter_tuples},
      {"Compress", "tt", "axis", compress},
      {"NonZero", "t", "", non_zero},
      {"OneHot", "ths", "axis", one_hot_of, Operator::grows},
      {"TopK", "th", "axis k largest sorted", top_k},
      {"NonMaxSuppression", "tthhh", "center_point_box", suppress_overlaps},
  };
}

}  // namespace wick::onnx
