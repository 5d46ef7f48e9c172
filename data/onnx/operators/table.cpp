#include <map>

#include <wick/data/onnx/operators/table.h>

namespace wick::onnx {

const Operator* find_operator(std::string_view name) {
  static const auto* const table = [] {
    auto* all = new std::map<std::string_view, Operator>;
    for (const auto share : {arithmetic_operators, attention_operators, control_operators, function_operators,
                             index_operators, layer_operators, quantized_operators, recurrent_operators,
                             reduction_operators, resize_operators, shape_operators, window_operators}) {
      for (const Operator& each : share()) all->emplace(each.name, each);
    }
    return all;
  }();
  const auto found = table->find(name);
  return found == table->end() ? nullptr : &found->second;
}

}  // namespace wick::onnx
