// The operations that make, view, index and reduce tensors.
#include <algorithm>
#include <cmath>
#include <numeric>

#include <wick/core/shape.h>
#include <wick/data/onnx/save/step.h>

namespace wick::onnx::saving {
namespace {

/// Arithmetic has no operators for bool.
Term counted_input(Step& step, size_t index) {
  const Term x = step.input(index);
  return x.dtype == DType::boolean ? step.nodes.cast(x, DType::int64) : x;
}

/// A list of the first input's dimensions, none of which counts from the end.
Shape axes_of(const Step& step, const char* attribute) {
  Shape axes = step.integers(attribute);
  for (int64_t& axis : axes) axis += axis < 0 ? step.rank(0) : 0;
  return axes;
}

Terms write_same(Step& step) { return {step.input(0)}; }

Terms write_overwriting(Step& step) { return {step.nodes.add("Expand", {step.input(1), step.shape(0)})}; }

Terms write_full(Step& step) {
  const DType dtype = wide_dtype(step.result().dtype);
  const Term value = step.has("value") ? step.number("value", dtype) : step.nodes.scalar(0, dtype);
  const Term shape = step.count_inputs() > 0 ? step.shape(0) : step.nodes.list_of(step.numbers("shape"));
  return {step.nodes.add("Expand", {value, shape})};
}

Terms write_arange(Step& step) {
  NodeBuilder& nodes = step.nodes;
  const double start = step.traced("start")[0];
  const double stride = step.traced("step")[0];
  const bool is_fixed = step.count_varying("start") + step.count_varying("step") == 0;
  const bool is_whole = is_fixed && start == std::floor(start) && stride == std::floor(stride);
  if (!is_whole && is_fixed && step.count_varying("count") == 0) {  // wick computes these in float64.
    std::vector<double> values(step.result().shape[0]);
    for (size_t i = 0; i < values.size(); ++i) values[i] = start + stride * static_cast<double>(i);
    return {nodes.constant(Tensor::from(values, step.result().shape, {wide_dtype(step.result().dtype)}))};
  }
  const DType dtype = is_whole ? DType::int64 : DType::float32;
  Term values = nodes.cast(nodes.range(step.number("count")), dtype);
  if (!is_fixed || stride != 1) values = nodes.add("Mul", {values, step.number("step", dtype)});
  if (!is_fixed || start != 0) values = nodes.add("Add", {values, step.number("start", dtype)});
  return {values};
}

Terms write_noise(Step& step) {
  return {
      step.nodes.add(step.name() == "rand_like" ? "RandomUniformLike" : "RandomNormalLike", {step.input(0)})};
}

Terms write_reshape(Step& step) {
  const GraphValue &from = step.value(0), &to = step.result();
  const auto count_free = [](const GraphValue& value) {
    return std::ssize(value.size_names) - std::ranges::count(value.size_names, "");
  };
  if (count_free(to) > 1 || (count_free(to) == 1 && count_elements(to.shape) == 0)) {
    const bool infers = std::ranges::count(step.traced("shape"), -1) > 0;
    return {step.nodes.reshape(step.input(0), step.nodes.list_of(step.numbers("shape")), infers)};
  }
  // One free size follows from the number of elements, and a constant shape lets a runtime plan ahead.
  step.accept_varying("shape");
  if (from.shape == to.shape && from.size_names == to.size_names) return write_same(step);
  Shape shape = to.shape;
  for (size_t dim = 0; dim < shape.size(); ++dim) shape[dim] = to.size_names[dim].empty() ? shape[dim] : -1;
  return {step.nodes.reshape(step.input(0), shape)};
}

Terms write_permute(Step& step) { return {step.nodes.transpose(step.input(0), axes_of(step, "dims"))}; }

Terms write_expand(Step& step) {
  Terms sizes = step.numbers("shape");
  const std::vector<double> traced = step.traced("shape");
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (traced[dim] == -1) sizes[dim] = step.nodes.whole(1);
  }
  return {step.nodes.add("Expand", {step.input(0), step.nodes.list_of(sizes)})};
}

Terms write_slice(Step& step) {
  NodeBuilder& nodes = step.nodes;
  const auto as_list = [&](const char* attribute) { return nodes.list_of(step.numbers(attribute)); };
  return {nodes.add("Slice", {step.input(0), as_list("begin"), as_list("end"),
                              nodes.list(step.integers("dim")), as_list("step")})};
}

Terms write_flip(Step& step) {
  if (step.rank(0) == 0) return write_same(step);
  const Shape axes = axes_of(step, "dims");
  const auto for_each_axis = [&](int64_t value) { return step.nodes.list(Shape(axes.size(), value)); };
  return {step.nodes.add("Slice", {step.input(0), for_each_axis(-1), for_each_axis(-INT64_MAX),
                                   step.nodes.list(axes), for_each_axis(-1)})};
}

Terms write_split(Step& step) {
  const Term x = step.input(0);
  return step.nodes.add_with_results("Split", {x, step.nodes.list_of(step.numbers("sizes"))},
                                     {{"axis", step.integer("dim")}},
                                     std::vector(step.count_results(), x.dtype));
}

Terms write_cat(Step& step) {
  Terms parts;
  for (size_t index = 0; index < step.count_inputs(); ++index)
    parts.push_back(step.nodes.cast(step.input(index), wide_dtype(step.result().dtype)));
  return {parts.size() == 1 ? parts[0] : step.nodes.add("Concat", parts, {{"axis", step.integer("dim")}})};
}

Terms write_unfold(Step& step) {
  NodeBuilder& nodes = step.nodes;
  const auto dim = static_cast<int>(step.integer("dim"));
  const Term size = step.number("size"), stride = step.number("step");
  const Term room = nodes.add("Sub", {step.size(0, dim), size});
  const Term starts = nodes.add("Range", {nodes.whole(0), nodes.add("Add", {room, nodes.whole(1)}), stride});
  const Term places = nodes.add("Add", {nodes.unsqueeze(starts, {1}), nodes.range(size)});
  Shape order(step.rank(0) + 1);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + dim + 1, order.begin() + dim + 2, order.end());
  return {nodes.transpose(nodes.gather(step.input(0), places, dim), order)};
}

Terms write_pad(Step& step) {
  const Terms sizes = step.numbers("sizes");
  const size_t rank = step.rank(0);
  if (sizes.empty()) return write_same(step);
  Terms pads(2 * rank, step.nodes.whole(0));
  for (size_t side = 0; side < sizes.size(); ++side)
    pads[side % 2 * rank + rank - 1 - side / 2] = sizes[side];
  const Term x = step.input(0);
  return {step.nodes.add("Pad", {x, step.nodes.list_of(pads), step.number("value", x.dtype)})};
}

Terms write_gather(Step& step) {
  const int64_t dim = step.integer("dim");
  const Term vector = step.name() == "index_select" ? step.repeated_vector(1, static_cast<int>(dim)) : Term();
  if (vector.defined()) return {step.nodes.gather(step.input(0), vector, dim)};
  return {step.nodes.add("GatherElements", {step.input(0), step.input(1)}, {{"axis", dim}})};
}

Terms write_scatter(Step& step) {
  std::vector<Attribute> attributes{{"axis", step.integer("dim")}};
  if (step.name() == "scatter_add") attributes.push_back({"reduction", std::string("add")});
  return {step.nodes.add("ScatterElements", {step.input(2), step.input(1), step.input(0)}, attributes)};
}

Terms write_argsort(Step& step) {
  const Term x = counted_input(step, 0);
  return {step.nodes.add_with_results(
      "TopK", {x, step.nodes.list_of(step.numbers("count"))},
      {{"axis", step.integer("dim")}, {"largest", int64_t{step.has("descending") ? 1 : 0}}},
      {x.dtype, DType::int64})[1]};
}

Terms write_reduction(Step& step) {
  const std::string_view name = step.name();
  const char* op_type = name == "sum"    ? "ReduceSum"
                        : name == "mean" ? "ReduceMean"
                        : name == "amax" ? "ReduceMax"
                                         : "ReduceMin";
  if (step.rank(0) == 0) return write_same(step);
  if (name == "mean" && is_always_empty(step.value(0)))  // ONNX leaves that undefined.
    return {step.nodes.add("Expand", {step.nodes.scalar(NAN), step.nodes.list(step.result().shape)})};
  if (name == "mean" && step.rank(0) == 4 && axes_of(step, "dims") == Shape{2, 3} && step.has("keepdim"))
    return {step.nodes.add("GlobalAveragePool", {step.input(0)})};
  return {step.nodes.reduce(op_type, counted_input(step, 0), axes_of(step, "dims"), step.has("keepdim"))};
}

Terms write_argmax(Step& step) {
  const char* op_type = step.name().ends_with("max") ? "ArgMax" : "ArgMin";
  const Shape axes = step.rank(0) == 0 ? Shape() : axes_of(step, "dims");
  const Term x = counted_input(step, 0);
  const Term index = step.nodes.add(
      op_type, {axes.empty() ? step.nodes.reshape(x, Shape{-1}) : x},
      {{"axis", axes.empty() ? 0 : axes[0]}, {"keepdims", int64_t{step.has("keepdim") ? 1 : 0}}},
      DType::int64);
  return {axes.empty() ? step.nodes.reshape(index, step.result().shape) : index};
}

Terms write_cumsum(Step& step) {
  return {step.nodes.add("CumSum", {counted_input(step, 1), step.nodes.whole(step.integer("dim"))})};
}

/// ONNX lacks it. Each round multiplies by the products that lie twice as far back as in the round before.
Terms write_cumprod(Step& step) {
  NodeBuilder& nodes = step.nodes;
  const auto dim = static_cast<int>(step.integer("dim"));
  const int64_t size = step.fixed_size(0, dim);
  Term products = counted_input(step, 0);
  for (int64_t reach = 1; reach < size; reach *= 2) {
    Shape pads(2L * step.rank(0));
    pads[dim] = reach;
    pads[step.rank(0) + dim] = -reach;
    const Term earlier = nodes.add("Pad", {products, nodes.list(pads), nodes.scalar(1, products.dtype)});
    products = nodes.add("Mul", {products, earlier});
  }
  return {products};
}

Terms write_length_check(Step& step) {
  const Term bad = step.nodes.reduce("ReduceSum", step.nodes.cast(step.input(1), DType::int64), {}, false);
  return {step.nodes.checked(step.input(0), step.nodes.cast(bad, DType::boolean),
                             "a length must lie from 0 to that of the sequences")};
}

// clang-format off
constexpr NamedTranslation kTensorTranslations[] = {
    {"detach", write_same}, {"clone", write_same}, {"contiguous", write_same}, {"to", write_same},
    {"copy_", write_overwriting},
    {"empty", write_full}, {"full", write_full}, {"full_like", write_full}, {"arange", write_arange},
    {"rand_like", write_noise}, {"randn_like", write_noise},
    {"view", write_reshape}, {"reshape", write_reshape}, {"permute", write_permute}, {"expand", write_expand},
    {"slice", write_slice}, {"flip", write_flip}, {"split", write_split}, {"cat", write_cat},
    {"unfold", write_unfold}, {"pad", write_pad},
    {"gather", write_gather}, {"index_select", write_gather}, {"scatter", write_scatter},
    {"scatter_add", write_scatter}, {"argsort", write_argsort},
    {"sum", write_reduction}, {"mean", write_reduction}, {"amax", write_reduction}, {"amin", write_reduction},
    {"argmax", write_argmax}, {"argmin", write_argmax}, {"max", write_argmax}, {"min", write_argmax},
    {"cumsum", write_cumsum}, {"cumprod", write_cumprod}, {"lengths", write_length_check},
};
// clang-format on

}  // namespace

std::span<const NamedTranslation> tensor_translations() { return kTensorTranslations; }

}  // namespace wick::onnx::saving
