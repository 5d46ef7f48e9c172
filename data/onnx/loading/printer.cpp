// A program as text.
#include <fmt/format.h>

#include <ostream>

#include <wick/data/onnx/load.h>
#include <wick/data/onnx/loading/program.h>
#include <wick/data/onnx/operators/types.h>
#include <wick/kernels/runtime/check.h>

namespace wick::onnx {
namespace {

/// Empty for a graph.
std::string value_in_words(const Attribute& attribute) {
  const auto words = []<class Type>(const Type& value) -> std::string {
    if constexpr (std::is_same_v<Type, Value>) {
      return value.tensor.numel() == 1
                 ? fmt::format("{}", Argument{value.tensor, value.type, true}.read_float())
                 : name_of(value.type) + to_string(value.tensor.shape());
    } else if constexpr (std::is_arithmetic_v<Type> || std::is_same_v<Type, std::string>) {
      return fmt::format("{}", value);
    } else if constexpr (requires { value.begin(); }) {
      return fmt::format("[{}]", fmt::join(value, ", "));
    } else {
      return "";
    }
  };
  return std::visit(words, attribute.value);
}

/// A known number stands for itself.
std::string names_of(const Program& program, const std::vector<int>& numbers) {
  std::vector<std::string> names;
  for (const int number : numbers) {
    if (number < 0) continue;
    const Argument& value = program.values[number];
    const bool is_number = value.is_known && value.tensor.defined() && value.tensor.dim() == 0;
    names.push_back(is_number ? fmt::format("{}", static_cast<float>(value.read_float()))
                              : program.names[number]);
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

void print_block(std::ostream& out, const Program& program, const Block& block, const std::string& indent) {
  for (const Step& step : block.steps) {
    const std::string inputs = names_of(program, step.inputs);
    const std::string attributes = describe(step.attributes);
    out << fmt::format("{}{} = {}({}{}{})\n", indent, names_of(program, step.outputs), step.op->name, inputs,
                       inputs.empty() || attributes.empty() ? "" : ", ", attributes);
    for (size_t i = 0; i < step.blocks.size() && !step.op->name.starts_with("wick."); ++i) {
      const char* name = step.op->name != "If" ? "body" : (i == 0 ? "else" : "then");
      out << fmt::format("{}  {}({})\n", indent, name, names_of(program, step.blocks[i].inputs));
      print_block(out, program, step.blocks[i], indent + "    ");
    }
  }
  out << fmt::format("{}return {}\n", indent, names_of(program, block.outputs));
}

}  // namespace

std::string describe(const std::vector<Attribute>& attributes) {
  std::vector<std::string> parts;
  for (const Attribute& attribute : attributes) {
    if (const std::string words = value_in_words(attribute); !words.empty())
      parts.push_back(attribute.name + "=" + words);
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

void print(std::ostream& out, const Program& program) {
  out << "graph(";
  for (const char* separator = ""; const ValueInfo& input : program.declared_inputs)
    out << std::exchange(separator, ", ") << make_port(input);
  out << ")\n";
  print_block(out, program, program.main, "  ");
}

}  // namespace wick::onnx
