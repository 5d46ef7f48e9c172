// From a Model to a Program.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <unordered_map>

#include <wick/core/graph/modes.h>
#include <wick/data/host_bytes.h>
#include <wick/data/onnx/limits.h>
#include <wick/data/onnx/loading/analysis.h>
#include <wick/data/onnx/loading/program.h>
#include <wick/data/onnx/operators/types.h>
#include <wick/kernels/runtime/check.h>

namespace wick::onnx {
namespace {

bool has_word(std::string_view words, const std::string& word) {
  return word.find(' ') == std::string::npos &&
         fmt::format(" {} ", words).find(" " + word + " ") != std::string::npos;
}

template <class Number>
Value numbers_as_value(const std::vector<Number>& numbers, const Shape& shape) {
  const Tensor tensor = Tensor::empty(shape, {std::is_integral_v<Number> ? DType::int64 : DType::float32});
  std::ranges::copy(numbers, address_of<Number>(tensor));
  return tensor;
}

/// Nothing if the attribute isn't one of those from which wick can take a constant.
std::optional<Value> constant_in(const Attribute& attribute) {
  const auto& given = attribute.value;
  if (const auto* tensor = std::get_if<Value>(&given)) return *tensor;
  if (const auto* real = std::get_if<float>(&given)) return numbers_as_value<float>({*real}, {});
  if (const auto* integer = std::get_if<int64_t>(&given)) return numbers_as_value<int64_t>({*integer}, {});
  if (const auto* reals = std::get_if<std::vector<float>>(&given))
    return numbers_as_value(*reals, {std::ssize(*reals)});
  if (const auto* integers = std::get_if<Shape>(&given))
    return numbers_as_value(*integers, {std::ssize(*integers)});
  return std::nullopt;
}

/// Numbers a model's values, and notes all that wick lacks for it.
class Numbering {
 public:
  explicit Numbering(const Model& model) : program{.opset = model.opset} {
    for (const ValueInfo& output : model.graph.outputs) need(output.type);
    program.main = add_graph(model.graph);
  }

  Program program;
  std::set<std::string> operators, others;  ///< What is lacking.

 private:
  void need(ElementType type) {
    if (find_type(type) == nullptr) others.insert("the type " + name_of(type));
  }

  void bind(const std::string& name, int number) {
    check(scopes_.back().emplace(name, number).second, "its value \"{}\" is defined twice", name);
  }

  int define(const std::string& name, const Value& stored = {}) {
    const auto number = static_cast<int>(program.values.size());
    bind(name, number);
    program.names.push_back(name);
    program.values.push_back({stored.tensor, stored.type});
    return number;
  }

  int find(const std::string& name) const {
    for (const auto& scope : std::views::reverse(scopes_)) {
      if (const auto found = scope.find(name); found != scope.end()) return found->second;
    }
    fail("its value \"{}\" is read before anything defines it", name);
  }

  /// Small constants that are equal become one, so that a pattern can tell that they are.
  void define_constant(const std::string& name, const Value& value) {
    need(value.type);
    if (!value.tensor.defined() || value.tensor.numel() > 8) return void(define(name, value));
    const auto [entry, is_new] = constants_.try_emplace(
        {value.type, value.tensor.shape(), std::string(data::HostBytes(value.tensor).view())});
    is_new ? void(entry->second = define(name, value)) : bind(name, entry->second);
  }

  void check_node(const Node& node, const Operator* op) {
    if (op == nullptr)
      return void(operators.insert(node.domain.empty() ? node.op_type : node.domain + "." + node.op_type));
    if (!node.inputs.empty() && op->role(node.inputs.size() - 1) == 0)
      others.insert(fmt::format("{} with {} inputs", node.op_type, node.inputs.size()));
    for (const auto& [name, value] : node.attributes) {
      if (!has_word(op->attributes, name))
        others.insert(fmt::format("the attribute {} of {}", name, node.op_type));
      if (const auto* tensor = std::get_if<Value>(&value)) need(tensor->type);
      const auto* type = std::get_if<int64_t>(&value);
      if (type != nullptr && *type != 0 && has_word("to dtype output_dtype", name))
        need(static_cast<ElementType>(*type));
    }
  }

  void add_node(const Node& node, Block& block) {
    const bool is_own = node.domain.empty() && !node.op_type.starts_with("wick.");
    if (is_own && node.op_type == "Constant" && node.outputs.size() == 1 && node.attributes.size() == 1) {
      if (const std::optional<Value> value = constant_in(node.attributes[0]))
        return define_constant(node.outputs[0], *value);
      others.insert(fmt::format("the attribute {} of Constant", node.attributes[0].name));
      return void(define(node.outputs[0]));
    }
    if (is_own && node.op_type == "Identity" && node.inputs.size() == 1 && node.outputs.size() == 1)
      return bind(node.outputs[0], find(node.inputs[0]));

    Step step{is_own ? find_operator(node.op_type) : nullptr, node.name, node.attributes};
    check_node(node, step.op);
    std::ranges::stable_sort(step.attributes, {}, &Attribute::name);
    for (const std::string& name : node.inputs) step.inputs.push_back(name.empty() ? -1 : find(name));
    for (const Attribute& attribute : step.attributes) {
      if (const auto* graph = std::get_if<std::shared_ptr<const NodeGraph>>(&attribute.value))
        step.blocks.push_back(add_graph(**graph));
    }
    for (const std::string& name : node.outputs) step.outputs.push_back(name.empty() ? -1 : define(name));
    while (!step.outputs.empty() && step.outputs.back() < 0) step.outputs.pop_back();
    block.steps.push_back(std::move(step));
  }

  Block add_graph(const NodeGraph& graph) {
    Block block{.declared_outputs = graph.outputs};
    scopes_.emplace_back();
    for (const auto& [name, value] : graph.initializers) {
      need(value.type);
      define(name, value);
    }
    const auto first_input = static_cast<int>(program.values.size());
    for (const ValueInfo& input : graph.inputs) {
      // Older files list their initializers among the inputs.
      if (scopes_.back().contains(input.name) && find(input.name) < first_input) continue;
      block.inputs.push_back(define(input.name));
      if (scopes_.size() > 1) continue;
      need(input.type);
      program.declared_inputs.push_back(input);
    }
    for (const Node& node : graph.nodes) add_node(node, block);
    for (const ValueInfo& output : graph.outputs) block.outputs.push_back(find(output.name));
    scopes_.pop_back();
    return block;
  }

  std::vector<std::unordered_map<std::string, int>> scopes_;
  std::map<std::tuple<ElementType, Shape, std::string>, int> constants_;
};

}  // namespace

void for_each_read(const Step& step, const std::function<void(int)>& function) {
  for (const int input : step.inputs) {
    if (input >= 0) function(input);
  }
  for (const Block& block : step.blocks) {
    for (const Step& inner : block.steps) for_each_read(inner, function);
    std::ranges::for_each(block.outputs, function);
  }
}

Program compile(const Model& model) {
  const KernelScope untraced;
  Numbering numbering(model);
  std::vector<std::string> lacking(numbering.others.begin(), numbering.others.end());
  if (const auto& names = numbering.operators; !names.empty())
    lacking.insert(lacking.begin(),
                   fmt::format("the operator{} {}", names.size() > 1 ? "s" : "", fmt::join(names, ", ")));
  check(lacking.empty(), "wick doesn't support {}", fmt::format("{}", fmt::join(lacking, "; ")));
  check(model.opset >= 1 && model.opset <= kNewestOpset,
        "wick doesn't support the opset {}; export the model for one from 11 to {}", model.opset,
        kNewestOpset);
  check(!model.graph.outputs.empty(), "it has no outputs");

  Program program = std::move(numbering.program);
  find_known_and_trained(program, model.graph.initializers.size());
  replace_patterns(program, program.main);
  plan_releases(program.main);
  return program;
}

}  // namespace wick::onnx
