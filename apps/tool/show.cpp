#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <set>
#include <sstream>

#include <wick/apps/tool/commands.h>
#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/cli/program.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/core/graph/graph_body.h>
#include <wick/core/shape.h>
#include <wick/data/onnx/load.h>
#include <wick/kernels/runtime/check.h>

namespace wick::tool {
namespace {

void print_fact(const std::string& label, const std::string& text) {
  fmt::print("{:12}{}\n", label, trainer::printable(text));
}

void count_operators(const onnx::NodeGraph& graph, std::map<std::string, int64_t>& counts) {
  for (const onnx::Node& node : graph.nodes) {
    ++counts[node.domain.empty() ? node.op_type : node.domain + "." + node.op_type];
    for (const onnx::Attribute& attribute : node.attributes) {
      if (const auto* inner = std::get_if<std::shared_ptr<const onnx::NodeGraph>>(&attribute.value))
        count_operators(**inner, counts);
    }
  }
}

/// What the file says, which can be shown even if wick can't run it.
void print_contents(const onnx::Model& model) {
  std::set<std::string> initializers;
  for (const onnx::Initializer& each : model.graph.initializers) initializers.insert(each.name);
  print_fact("Opset", fmt::format("{}", model.opset));
  if (!model.producer_name.empty())
    print_fact("Written by", model.producer_name + " " + model.producer_version);
  for (const auto& [key, value] : model.metadata) print_fact("Metadata", key + ": " + value);
  for (const onnx::ValueInfo& input : model.graph.inputs) {
    if (!initializers.contains(input.name))
      print_fact("Input", input.name + ": " + onnx::make_port(input).type());
  }
  for (const onnx::ValueInfo& output : model.graph.outputs)
    print_fact("Output", output.name + ": " + onnx::make_port(output).type());
  std::map<std::string, int64_t> counts;
  count_operators(model.graph, counts);
  std::multimap<int64_t, std::string, std::greater<>> by_count;
  for (const auto& [name, count] : counts) by_count.emplace(count, name);
  std::string listed;
  for (const auto& [count, name] : by_count)
    listed += fmt::format("{}{} {}", listed.empty() ? "" : ", ", count, name);
  print_fact("Operators", listed);
}

/// Those of a step that is a convolution, a matrix product, attention or a recurrent layer.
double multiply_adds_of(const GraphBody& graph, const GraphStep& step) {
  const std::string_view name = step.operation->name();
  const auto shape = [&](size_t input) { return graph.values[step.inputs[input]].shape; };
  const auto count = [](const Shape& sizes) { return static_cast<double>(count_elements(sizes)); };
  if (step.outputs.empty()) return 0;
  const Shape& result = graph.values[step.outputs[0]].shape;
  if (name == "conv2d") return count(result) * count(shape(1)) / static_cast<double>(shape(1)[0]);
  if (name == "conv_transpose2d") return count(shape(0)) * count(shape(1)) / static_cast<double>(shape(1)[0]);
  if (name == "matmul" || name == "linear") return count(result) * static_cast<double>(shape(0).back());
  if (name == "lstm") return count(shape(0)) * static_cast<double>(shape(1)[1]);
  if (name != "attention") return 0;
  return count({result[0], result[1], result[2]}) * count({shape(1)[2], shape(0)[3] + result[3]});
}

/// Traces the graph at the chosen sizes, and at 1 for any other that is free.
std::string describe_arithmetic(const Graph& graph, const std::map<std::string, int64_t>& chosen) {
  std::vector<Tensor> examples;
  std::vector<std::string> shapes;
  for (GraphPort& input : graph.inputs()) {
    if (!input.has_shape) return fmt::format("unknown, since the input {} has no shape", input.name);
    for (size_t dim = 0; dim < input.shape.size(); ++dim) {
      const auto size = chosen.find(input.size_names[dim]);
      if (input.shape[dim] < 0) input.shape[dim] = size == chosen.end() ? 1 : size->second;
    }
    examples.push_back(planned(input.shape, {input.dtype}));
    shapes.push_back(input.name + " " + to_string(input.shape));
  }
  const std::string at = fmt::format("for {}", fmt::join(shapes, ", "));
  try {
    const Graph traced =
        trace([&](const Tensors& inputs) { return graph.run(inputs); }, examples, {.free_batch = false});
    double total = 0;
    for (const GraphStep& step : traced.body().steps) total += multiply_adds_of(traced.body(), step);
    return fmt::format("{:.0f} multiply-adds {}", total, at);
  } catch (const Error&) {
    return fmt::format("unknown {}: it depends on their values, or needs other sizes, which --size gives",
                       at);
  }
}

std::map<std::string, int64_t> checked_sizes(const Graph& graph, const trainer::Tags& given) {
  std::map<std::string, int64_t> sizes;
  for (const auto& entry : given) {
    const auto& [name, text] = entry;
    const auto has_it = [&](const GraphPort& input) {
      return std::ranges::count(input.size_names, entry.first) > 0;
    };
    trainer::require(!name.empty() && std::ranges::any_of(graph.inputs(), has_it),
                     fmt::format("no input has a free size named '{}'", name));
    const char* end = text.data() + text.size();
    const bool is_number = std::from_chars(text.data(), end, sizes[name]).ptr == end;
    trainer::require(is_number && sizes[name] > 0,
                     fmt::format("--size {} needs a positive whole number, but got '{}'", name, text));
  }
  return sizes;
}

}  // namespace

int show(int argc, const char* const* argv) {
  trainer::Settings settings{.device = "cpu"};
  std::string path;
  trainer::Tags sizes;
  bool prints_steps = false;
  const trainer::Program program{
      "wick show",
      "Lists an ONNX model's inputs, outputs, operators and arithmetic.",
      settings,
      {{"MODEL", &path, "An .onnx file"},
       {"--size", &sizes, "NAME=SIZE: counts the arithmetic for this value of a free size, instead of 1"},
       {"--steps", &prints_steps, "Also prints each step, as wick runs it"}}};

  return program.run(argc, argv, [&](const trainer::Invocation& job) {
    trainer::require(!path.empty(), "name an .onnx file");
    trainer::require(job.ranks->size() == 1, "it runs as one process");
    onnx::Model model = onnx::read_model(path);
    print_contents(model);
    const Graph graph = onnx::make_graph(std::move(model), path);
    int64_t parameters = 0;
    for (const Tensor& parameter : graph.parameters()) parameters += parameter.numel();
    print_fact("Parameters", std::to_string(parameters));
    print_fact("Arithmetic", describe_arithmetic(graph, checked_sizes(graph, sizes)));
    std::stringstream steps;
    if (prints_steps) steps << '\n' << graph;
    for (std::string line; std::getline(steps, line);) fmt::print("{}\n", trainer::printable(line));
  });
}

}  // namespace wick::tool
