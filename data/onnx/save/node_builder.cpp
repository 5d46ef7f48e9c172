#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include <wick/core/tensor_impl.h>
#include <wick/data/onnx/save/model_file.h>
#include <wick/data/onnx/save/node_builder.h>

namespace wick::onnx::saving {
namespace {

Tensor int64_tensor(const Shape& values, const Shape& shape) {
  Tensor tensor = Tensor::empty(shape, {DType::int64});
  std::ranges::copy(values, address_of<int64_t>(tensor));
  return tensor;
}

}  // namespace

DType wide_dtype(DType dtype) {
  if (dtype == DType::boolean) return dtype;
  return is_floating(dtype) ? DType::float32 : DType::int64;
}

Terms NodeBuilder::add_with_results(const std::string& op_type, const Terms& inputs,
                                    std::vector<Attribute> attributes, const std::vector<DType>& dtypes) {
  Node node{.op_type = op_type, .attributes = std::move(attributes)};
  for (const Term& input : inputs) node.inputs.push_back(input.name);
  while (!node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();
  Terms& results = made_[encoded(node)];
  if (!results.empty() && !op_type.starts_with("Random")) return results;
  results.clear();
  node.name = fmt::format("/{}_{}", op_type, nodes_.size());
  for (const DType dtype : dtypes) {
    node.outputs.push_back(fmt::format("{}/{}", node.name, results.size()));
    makers_[node.outputs.back()] = nodes_.size();
    results.push_back({node.outputs.back(), dtype});
  }
  nodes_.push_back(std::move(node));
  return results;
}

Term NodeBuilder::add(const std::string& op_type, const Terms& inputs, std::vector<Attribute> attributes,
                      std::optional<DType> dtype) {
  return add_with_results(op_type, inputs, std::move(attributes), {dtype ? *dtype : inputs[0].dtype})[0];
}

std::optional<Node> NodeBuilder::maker_of(const Term& term, const std::string& op_type) const {
  const auto found = makers_.find(term.name);
  if (found == makers_.end() || nodes_[found->second].op_type != op_type) return std::nullopt;
  return nodes_[found->second];
}

Term NodeBuilder::constant(const Tensor& values) {
  return add("Constant", {}, {{"value", Value(values)}}, values.dtype());
}

Term NodeBuilder::scalar(double value, DType dtype) { return constant(Tensor::from({value}, {}, {dtype})); }
Term NodeBuilder::whole(int64_t value) { return constant(int64_tensor({value}, {})); }
Term NodeBuilder::list(const Shape& values) { return constant(int64_tensor(values, {std::ssize(values)})); }

Term NodeBuilder::list_of(const Terms& values) {
  Shape known;
  Terms parts;
  for (const Term& value : values) {
    const std::optional<Node> fixed = maker_of(value, "Constant");
    if (fixed) known.push_back(*address_of<int64_t>(std::get<Value>(fixed->attributes[0].value).tensor));
    parts.push_back(fixed ? list({known.back()}) : unsqueeze(value, {0}));
  }
  if (known.size() == values.size()) return list(known);
  return parts.size() == 1 ? parts[0] : add("Concat", parts, {{"axis", int64_t{0}}});
}

Term NodeBuilder::range(const Term& count) { return add("Range", {whole(0), count, whole(1)}); }

Term NodeBuilder::cast(const Term& x, DType dtype) {
  if (!x.defined() || x.dtype == dtype) return x;
  // Back from a dtype that holds all of its values, a tensor is what it was.
  const auto source = cast_from_.find(x.name);
  if (source != cast_from_.end() && source->second.dtype == dtype &&
      (dtype == DType::boolean || x.dtype == wide_dtype(dtype)))
    return source->second;
  // A float becomes a byte by way of its whole part, and only floats become narrower ones.
  const Term from = dtype == wide_dtype(dtype) ? x : cast(x, wide_dtype(dtype));
  Term result = add("Cast", {from}, {{"to", static_cast<int64_t>(element_type_of(dtype))}}, dtype);
  cast_from_[result.name] = from;
  return result;
}

Term NodeBuilder::reshape(const Term& x, const Term& shape, bool has_minus_one) {
  const std::optional<Node> earlier = maker_of(x, "Reshape");
  return add("Reshape", {earlier ? Term{earlier->inputs[0], x.dtype} : x, shape},
             {{"allowzero", int64_t{has_minus_one ? 0 : 1}}});
}

Term NodeBuilder::reshape(const Term& x, const Shape& shape) {
  return reshape(x, list(shape), std::ranges::count(shape, 0) == 0);
}

Term NodeBuilder::transpose(const Term& x, Shape order) {
  Term source = x;
  if (const std::optional<Node> earlier = maker_of(x, "Transpose")) {
    source.name = earlier->inputs[0];
    for (int64_t& axis : order) axis = std::get<Shape>(earlier->attributes[0].value)[axis];
  }
  return std::ranges::is_sorted(order) ? source : add("Transpose", {source}, {{"perm", order}});
}

Term NodeBuilder::unsqueeze(const Term& x, const Shape& axes) {
  return axes.empty() ? x : add("Unsqueeze", {x, list(axes)});
}

Term NodeBuilder::gather(const Term& x, const Term& index, int64_t axis) {
  return add("Gather", {x, index}, {{"axis", axis}});
}

Term NodeBuilder::where(const Term& mask, const Term& chosen, const Term& other) {
  return add("Where", {cast(mask, DType::boolean), chosen, other}, {}, chosen.dtype);
}

Term NodeBuilder::compare(const std::string& op_type, const Term& left, const Term& right) {
  return add(op_type, {left, right}, {}, DType::boolean);
}

Term NodeBuilder::reduce(const std::string& op_type, const Term& x, const Shape& axes, bool keepdim) {
  const Attribute keeps{"keepdims", int64_t{keepdim ? 1 : 0}};
  if (axes.empty()) return add(op_type, {x}, {keeps});
  return op_type == "ReduceSum" ? add(op_type, {x, list(axes)}, {keeps})
                                : add(op_type, {x}, {keeps, {"axes", axes}});
}

// ONNX has no assertion, but an index that is out of range is an error.
Term NodeBuilder::checked(const Term& x, const Term& fails, const std::string& reason) {
  Term result = gather(unsqueeze(x, {0}), cast(fails, DType::int64), 0);
  nodes_[makers_.at(result.name)].name += ": " + reason;
  return result;
}

void NodeBuilder::finish(const Terms& results, NodeGraph& graph) {
  std::unordered_map<std::string, std::string> new_names;
  std::unordered_set<std::string> needed;
  for (size_t i = 0; i < results.size(); ++i) {
    // An input, a weight or an earlier output keeps its name.
    Term result = results[i];
    while (!makers_.contains(result.name) || new_names.contains(result.name))
      result = add("Identity", {result});
    new_names[result.name] = graph.outputs[i].name;
    needed.insert(result.name);
  }
  const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
  const auto rename = [&](std::string& name) {
    if (const auto found = new_names.find(name); found != new_names.end()) name = found->second;
  };
  for (size_t index = nodes_.size(); index-- > 0;) {
    Node* node = &nodes_[index];
    if (std::ranges::none_of(node->outputs, is_needed)) continue;
    needed.insert(node->inputs.begin(), node->inputs.end());
    std::ranges::for_each(node->inputs, rename);
    std::ranges::for_each(node->outputs, rename);
    graph.nodes.push_back(std::move(*node));
  }
  std::ranges::reverse(graph.nodes);
  std::erase_if(graph.initializers, [&](const Initializer& named) { return !is_needed(named.name); });
}

}  // namespace wick::onnx::saving
