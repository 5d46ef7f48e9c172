#include <algorithm>
#include <utility>

#include <wick/python/src/backend_call.h>

namespace wick::python::aten {

Tensors Call::run(const Step& step, const Tensors& values) {
  Call call(step, values);
  Tensors results = std::visit([&](auto function) { return Tensors{function(call)}; }, step.op->function);
  for (const std::string& name : step.given) {
    check(call.read_.contains(name) || std::ranges::count(step.op->ignored, name) > 0,
          "wick doesn't support its argument {}", name);
  }
  check(results.size() == step.results.size(), "wick's {} gives {} tensors, but PyTorch's gives {}",
        step.op->name, results.size(), step.results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const auto& [shape, dtype] = step.results[i];
    check(results[i].shape() == shape && results[i].dtype() == dtype,
          "wick's {} gives {}{}, but PyTorch's gives {}{}", step.op->name, results[i].dtype(),
          results[i].shape(), dtype, shape);
  }
  return results;
}

Tensors Call::tensors(std::string_view name) {
  const auto found = step_.tensors.find(name);
  check(found != step_.tensors.end(), "wick needs a tensor as its {}", name);
  read_.insert(found->first);
  Tensors listed;
  for (const int number : found->second) listed.push_back(number < 0 ? Tensor() : values_.at(number));
  return listed;
}

const Constant& Call::constant(std::string_view name) {
  const auto found = step_.constants.find(name);
  check(found != step_.constants.end(), "wick needs a constant as its {}", name);
  read_.insert(found->first);
  return found->second;
}

Operand Call::operand(std::string_view name) {
  if (step_.tensors.contains(name)) return (*this)[name];
  if (holds<bool>(name)) return get<bool>(name);
  return holds<int64_t>(name) ? Operand(whole(name)) : Operand(get<double>(name));
}

std::vector<int> Call::ints(std::string_view name) {
  if (!has(name)) return {};
  std::vector<int> listed;
  for (const int64_t each : holds<int64_t>(name) ? Shape{whole(name)} : get<Shape>(name)) {
    check(std::in_range<int>(each), "its {} is too large for wick", name);
    listed.push_back(static_cast<int>(each));
  }
  return listed;
}

double Call::number(std::string_view name) {
  return holds<int64_t>(name) ? static_cast<double>(whole(name)) : get<double>(name);
}

}  // namespace wick::python::aten
