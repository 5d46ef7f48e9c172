#include <map>

#include <wick/data/onnx/operators/table.h>

namespace wick::onnx {
namespace {

const std::map<std::string_view, Operator>& operators_by_name() {
  static const auto* const table = [] {
    auto* all = new std::map<std::string_view, Operator>;
    for (const auto share : {arithmetic_operators, attention_operators, control_operators, function_operators,
                             index_operators, layer_operators, quantized_operators, recurrent_operators,
                             reduction_operators, resize_operators, shape_operators, window_operators}) {
      for (const Operator& each : share()) all->emplace(each.name, each);
    }
    return all;
  }();
  return *table;
}

}  // namespace

const Operator* find_operator(std::string_view name) {
  const auto found = operators_by_name().find(name);
  return found == operators_by_name().end() ? nullptr : &found->second;
}

std::vector<const Operator*> standard_operators() {
  std::vector<const Operator*> standard;
  for (const auto& [name, op] : operators_by_name()) {
    if (!name.starts_with("wick.")) standard.push_back(&op);
  }
  return standard;
}

}  // namespace wick::onnx
