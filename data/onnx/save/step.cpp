#include <algorithm>
#include <cctype>
#include <cmath>
#include <sstream>

#include <wick/data/onnx/save/step.h>
#include <wick/kernels/runtime/check.h>

namespace wick::onnx::saving {
namespace {

/// The least whole number that makes a rule's factor and offset whole.
int64_t denominator_of(const SizeRule& rule) {
  const auto is_whole = [](long double number) { return std::fabs(number - std::round(number)) < 1e-9L; };
  for (int64_t times = 1; times <= 1 << 20; ++times) {
    if (is_whole(rule.factor * times) && is_whole(rule.offset * times)) return times;
  }
  throw Unwritable("with a size that is no simple fraction of the free ones");
}

}  // namespace

Term size_of_value(NodeBuilder& nodes, const GraphValue& value, const Term& term, int dim) {
  if (value.size_names[dim].empty()) return nodes.whole(value.shape[dim]);
  return nodes.gather(shape_of_value(nodes, value, term), nodes.whole(dim), 0);
}

Term shape_of_value(NodeBuilder& nodes, const GraphValue& value, const Term& term) {
  if (std::ranges::all_of(value.size_names, &std::string::empty)) return nodes.list(value.shape);
  return nodes.add("Shape", {term}, {}, DType::int64);
}

bool is_always_empty(const GraphValue& value) {
  return std::ranges::count(value.shape, 0) > 0 && std::ranges::all_of(value.size_names, &std::string::empty);
}

Step::Step(NodeBuilder& builder, const GraphBody& graph, const GraphStep& step, Lookup lookup)
    : nodes(builder),
      graph_(graph),
      step_(step),
      lookup_(std::move(lookup)),
      attributes_(step.operation->attributes()) {}

Term Step::input(size_t index) const {
  return index < step_.inputs.size() && step_.inputs[index] >= 0 ? lookup_(step_.inputs[index]) : Term();
}

int64_t Step::fixed_size(size_t index, int dim) const {
  if (!value(index).size_names[dim].empty())
    throw Unwritable(fmt::format("with a free size in dimension {}", dim));
  return value(index).shape[dim];
}

Term Step::repeated_vector(size_t index, int dim) const {
  const Tensor& folded = value(index).weight;
  if (folded.defined()) {  // Freezing has expanded it already.
    Tensor vector = folded;
    for (int other = folded.dim() - 1; other >= 0 && folded.numel() > 0; --other) {
      if (other != dim) vector = vector.select(other, 0);
    }
    return folded.numel() > 0 ? nodes.constant(vector) : Term();
  }
  for (const GraphStep* earlier = &step_; earlier-- != graph_.steps.data();) {
    if (earlier->outputs == std::vector{step_.inputs[index]})
      return nodes.reshape(lookup_(earlier->inputs[0]), Shape{-1});
  }
  return {};
}

std::string Step::text(const char* attribute) const {
  return attributes_.find(attribute).value_or(Attributes::Found()).words;
}

Shape Step::integers(const char* attribute) const {
  std::string words = text(attribute);
  std::ranges::replace_if(
      words, [](unsigned char letter) { return std::isdigit(letter) == 0 && letter != '-'; }, ' ');
  std::istringstream numbers(words);
  Shape all;
  for (int64_t number = 0; numbers >> number;) all.push_back(number);
  return all;
}

std::vector<size_t> Step::indices_of(const char* attribute) const {
  return attributes_.find(attribute).value_or(Attributes::Found()).numbers;
}

const SizeRule* Step::rule_for(size_t index) const {
  const auto found = std::ranges::find(step_.rules, index, &SizeRule::number);
  return found == step_.rules.end() ? nullptr : &*found;
}

Term Step::number_at(size_t index, DType dtype) {
  const SizeRule* rule = rule_for(index);
  if (rule == nullptr) {
    const long double fixed = attributes_.number(index);
    if (dtype != DType::int64) return nodes.scalar(static_cast<double>(fixed), dtype);
    return nodes.whole(fixed >= INT64_MIN && fixed <= INT64_MAX ? static_cast<int64_t>(fixed) : 0);
  }
  followed_.insert(index);
  Term number;
  for (const auto& [value, dim] : rule->sizes) {
    const Term size = size_of_value(nodes, graph_.values[value], lookup_(value), dim);
    number = number.defined() ? nodes.add("Mul", {number, size}) : size;
  }
  // Whole numbers are kept exact, by dividing last.
  const int64_t denominator = dtype == DType::int64 ? denominator_of(*rule) : 1;
  number = nodes.cast(number, dtype == DType::int64 ? dtype : DType::float32);
  const auto apply = [&](const char* op_type, long double operand, int neutral) {
    if (dtype == DType::int64) operand = std::round(operand);
    if (operand != neutral)
      number = nodes.add(op_type, {number, nodes.scalar(static_cast<double>(operand), number.dtype)});
  };
  apply("Mul", rule->factor * denominator, 1);
  apply("Add", rule->offset * denominator, 0);
  apply("Div", denominator, 1);
  return nodes.cast(number, dtype);
}

Terms Step::numbers(const char* attribute, DType dtype) {
  Terms all;
  for (const size_t index : indices_of(attribute)) all.push_back(number_at(index, dtype));
  return all;
}

std::vector<double> Step::traced(const char* attribute) const {
  std::vector<double> all;
  for (const size_t index : indices_of(attribute))
    all.push_back(static_cast<double>(attributes_.number(index)));
  return all;
}

size_t Step::count_varying(const char* attribute) const {
  return std::ranges::count_if(indices_of(attribute),
                               [&](size_t index) { return rule_for(index) != nullptr; });
}

void Step::accept_varying(const char* attribute) {
  for (const size_t index : indices_of(attribute)) followed_.insert(index);
}

void Step::check_nothing_else_varies() const {
  for (const SizeRule& rule : step_.rules) {
    if (!followed_.contains(rule.number)) throw Unwritable("with an option that follows from a free size");
  }
}

}  // namespace wick::onnx::saving
