// Running and printing a graph.
#include <fmt/format.h>

#include <algorithm>
#include <ostream>

#include <wick/core/graph/graph_body.h>
#include <wick/core/graph/modes.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/deferred.h>

namespace wick {
namespace {

GraphPort port_of(const GraphValue& value, std::string name) {
  Shape shape = value.shape;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (!value.size_names[dim].empty()) shape[dim] = -1;
  }
  return {std::move(name), value.dtype, std::move(shape), value.size_names, true, to_string(value.dtype)};
}

std::string type_of(const GraphValue& value) { return port_of(value, {}).type(); }

void check_inputs(const GraphBody& graph, const Tensors& inputs) {
  check(std::ssize(inputs) == graph.inputs, "the graph takes {} inputs, but got {}", graph.inputs,
        inputs.size());
  for (int number = 0; number < graph.inputs; ++number) {
    const GraphValue& wanted = graph.values[number];
    const Tensor& input = inputs[number];
    bool fits = input.dtype() == wanted.dtype && input.device() == wanted.device &&
                input.dim() == std::ssize(wanted.shape);
    for (int dim = 0; fits && dim < input.dim(); ++dim)
      fits = !wanted.size_names[dim].empty() || input.size(dim) == wanted.shape[dim];
    if (fits) continue;
    fail(
        "the graph's input {} is {} on {}, but it got {}{} on {}; trace it again for that, or with "
        "free_sizes",
        wanted.name, type_of(wanted), wanted.device, input.dtype(), input.shape(), input.device());
  }
  for (const SizeRange& free : graph.free_sizes) {
    const int64_t size = inputs[free.places[0].first].size(free.places[0].second);
    for (const auto& [number, dim] : free.places) {
      check(inputs[number].size(dim) == size,
            "the graph's size \"{}\" must be the same in all inputs, but is {} and {}", free.name, size,
            inputs[number].size(dim));
    }
    check(size >= free.least && size <= free.most, "the graph's size \"{}\" may lie from {} to {}, but is {}",
          free.name, free.least, free.most, size);
  }
}

void apply_rules(Operation& operation, const std::vector<SizeRule>& rules, const std::vector<Shape>& shapes) {
  const Attributes attributes = operation.attributes();
  for (const SizeRule& rule : rules) {
    long double product = rule.factor;
    for (const auto& [value, dim] : rule.sizes) product *= static_cast<long double>(shapes[value][dim]);
    attributes.set_number(rule.number, product + rule.offset);
  }
}

std::string rule_in_words(const GraphBody& graph, const SizeRule& rule) {
  std::vector<std::string> factors;
  if (rule.factor != 1) factors.push_back(fmt::format("{}", static_cast<double>(rule.factor)));
  for (const auto& [value, dim] : rule.sizes) {
    const std::string& name = graph.values[value].size_names[dim];
    factors.push_back(name == "?" ? fmt::format("{}.size({})", graph.values[value].name, dim) : name);
  }
  return fmt::format("{}{}", fmt::join(factors, "*"),
                     rule.offset == 0 ? "" : fmt::format("{:+}", static_cast<double>(rule.offset)));
}

}  // namespace

ConstantsScope::ConstantsScope(Constants* constants) : outer_(Constants::current()) {
  finish_deferred_work();
  if (constants != nullptr) Constants::current() = constants;
}

ConstantsScope::~ConstantsScope() {
  finish_deferred_work_quietly();
  Constants::current() = outer_;
}

Tensors Graph::run(const Tensors& inputs) const {
  const GraphBody& graph = *body_;
  if (graph.program) return graph.program->run(inputs);
  check_inputs(graph, inputs);
  Tensors tensors(graph.values.size());
  std::vector<Shape> shapes(graph.free_sizes.empty() ? 0 : tensors.size());
  const auto set = [&](int number, Tensor tensor) {
    if (!shapes.empty() && tensor.defined()) shapes[number] = tensor.shape();
    tensors[number] = std::move(tensor);
  };
  for (int number = 0; number < std::ssize(tensors); ++number)
    set(number, number < graph.inputs ? inputs[number] : graph.values[number].weight);
  // A value's last reader gets the last handle to it, so that it can be left out or overwritten.
  std::vector<int> readers(tensors.size());
  for (const GraphStep& step : graph.steps) {
    for (const int input : step.inputs) {
      if (input >= 0) ++readers[input];
    }
  }
  for (const int output : graph.outputs) ++readers[output];
  const auto take = [&](const std::vector<int>& numbers) {
    Tensors taken;
    taken.reserve(numbers.size());
    for (const int number : numbers)
      taken.push_back(number < 0               ? Tensor()
                      : --readers[number] == 0 ? std::move(tensors[number])
                                               : tensors[number]);
    return taken;
  };

  const ConstantsScope constants(graph.constants.get());
  const ModeScope modes;
  const bool has_gradients = grad_enabled() && !graph.constants;
  thread_modes.runs_graph = true;
  for (const GraphStep& step : graph.steps) {
    std::unique_ptr<Operation> operation = step.operation->clone();
    if (!step.rules.empty()) apply_rules(*operation, step.rules, shapes);
    thread_modes.records_gradients = has_gradients && step.with_gradients;
    Tensors results = issue(std::move(operation), take(step.inputs));
    for (size_t i = 0; i < results.size(); ++i) set(step.outputs[i], std::move(results[i]));
  }
  finish_deferred_work();
  return take(graph.outputs);
}

Tensor Graph::only_result(Tensors results) {
  check(results.size() == 1, "the graph has {} results; get them from run()", results.size());
  return std::move(results[0]);
}

std::vector<GraphPort> Graph::inputs() const {
  if (body_->program) return body_->program->inputs();
  std::vector<GraphPort> ports;
  ports.reserve(body_->inputs);
  for (int input = 0; input < body_->inputs; ++input)
    ports.push_back(port_of(body_->values[input], body_->values[input].name));
  return ports;
}

std::vector<GraphPort> Graph::outputs() const {
  if (body_->program) return body_->program->outputs();
  std::vector<GraphPort> ports;
  ports.reserve(body_->outputs.size());
  for (size_t i = 0; i < body_->outputs.size(); ++i) {
    ports.push_back(port_of(body_->values[body_->outputs[i]],
                            i < body_->output_names.size() ? body_->output_names[i] : fmt::format("y{}", i)));
  }
  return ports;
}

const Metadata& Graph::metadata() const { return body_->metadata; }

NamedTensors Graph::weights() const {
  if (body_->program) return body_->program->weights();
  NamedTensors named;
  for (const GraphValue& value : body_->values) {
    if (value.weight.defined()) named.push_back({value.name, value.weight});
  }
  return named;
}

Tensors Graph::parameters() const {
  Tensors trained;
  for (const auto& [name, weight] : weights()) {
    if (weight.requires_grad()) trained.push_back(weight);
  }
  return trained;
}

std::string GraphPort::type() const {
  std::vector<std::string> sizes = size_names;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim].empty()) sizes[dim] = std::to_string(shape[dim]);
  }
  if (!has_shape) sizes = {"..."};
  return fmt::format("{}[{}]", declared_type, fmt::join(sizes, ", "));
}

std::ostream& operator<<(std::ostream& out, const GraphPort& port) {
  return out << port.name << ": " << port.type();
}

std::ostream& operator<<(std::ostream& out, const Graph& graph) {
  const GraphBody& body = graph.body();
  if (body.program) return body.program->print(out), out;
  std::vector<std::string> parts;
  parts.reserve(body.inputs);
  for (int input = 0; input < body.inputs; ++input)
    parts.push_back(body.values[input].name + ": " + type_of(body.values[input]));
  out << fmt::format("graph({})\n", fmt::join(parts, ", "));
  for (const GraphStep& step : body.steps) {
    std::string line;
    for (const int output : step.outputs)
      line += fmt::format("{}: {}{}", body.values[output].name, type_of(body.values[output]),
                          output == step.outputs.back() ? " = " : ", ");
    const Attributes attributes = step.operation->attributes();
    std::vector<std::string> words(attributes.count_numbers());
    for (const SizeRule& rule : step.rules) words[rule.number] = rule_in_words(body, rule);
    parts.clear();
    for (const int input : step.inputs) {
      if (input >= 0) parts.push_back(body.values[input].name);
    }
    if (std::string own = attributes.print(words); !own.empty()) parts.push_back(std::move(own));
    out << fmt::format("  {}{}({})\n", line, step.operation->name(), fmt::join(parts, ", "));
  }
  parts.clear();
  for (size_t i = 0; i < body.outputs.size(); ++i)
    parts.push_back((i < body.output_names.size() ? body.output_names[i] + "=" : "") +
                    body.values[body.outputs[i]].name);
  return out << fmt::format("  return {}\n", fmt::join(parts, ", "));
}

}  // namespace wick
