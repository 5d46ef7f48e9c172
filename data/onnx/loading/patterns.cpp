// Exporters spell out some operations that wick has a kernel for. A step that replaces such a pattern keeps
// the steps that it stands for, and runs those if its inputs turn out not to suit the kernel.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>
#include <set>
#include <unordered_map>

#include <wick/data/onnx/loading/program.h>
#include <wick/data/onnx/operators/attention.h>

namespace wick::onnx {
namespace {

/// How a value is made.
struct Pattern {
  enum Kind : uint8_t {
    anything,
    known_value,
    number,  ///< A constant without dimensions.
    step,    ///< The operator's only result. The parts are its inputs, of which the last may be absent.
    either,  ///< Any one of the parts.
  };

  Pattern(double constant) : kind(number), value(constant) {}  // NOLINT(google-explicit-constructor)
  Pattern(Kind own_kind, int own_place, std::string_view name = {}, std::vector<Pattern> own_parts = {})
      : kind(own_kind), place(own_place), op(name), parts(std::move(own_parts)) {}

  Kind kind;
  /// Which of the new step's inputs the value becomes, or -1. Patterns of one place must match one value.
  int place = -1;
  std::string_view op;
  std::vector<Pattern> parts;
  double value = 0;
};

Pattern input(int place) { return {Pattern::anything, place}; }
Pattern known(int place) { return {Pattern::known_value, place}; }
Pattern node(std::string_view op, std::vector<Pattern> inputs) {
  return {Pattern::step, -1, op, std::move(inputs)};
}
Pattern either(std::vector<Pattern> choices, int place = -1) {
  return {Pattern::either, place, {}, std::move(choices)};
}
Pattern operator+(const Pattern& a, const Pattern& b) { return node("Add", {a, b}); }
Pattern operator-(const Pattern& a, const Pattern& b) { return node("Sub", {a, b}); }
Pattern operator*(const Pattern& a, const Pattern& b) { return node("Mul", {a, b}); }
Pattern operator/(const Pattern& a, const Pattern& b) { return node("Div", {a, b}); }

constexpr int kPlaces = kSecondMask + 2;

Pattern attention_pattern() {
  const auto scaled = [](int place, int factor) {
    return either({input(place) * known(factor), input(place)});
  };
  const Pattern products = node("MatMul", {scaled(kQuery, kQueryFactor), scaled(kTransposedKey, kKeyFactor)});
  const Pattern scores = either({products * known(kFactor), products / known(kDivisor), products});
  const Pattern seen = either({node("Where", {input(kIsSeen), scores, known(kHiddenScore)}),
                               node("Where", {input(kIsHidden), known(kHiddenScore), scores}), scores});
  const Pattern masked = either({seen + input(kMask) + input(kSecondMask), seen + input(kMask), seen});
  const Pattern weights = either({node("Softmax", {masked})}, kPlaces - 1);
  const Pattern safe =
      either({node("Where", {node("IsNaN", {weights}), known(kInPlaceOfNan), weights}), weights});
  return node("MatMul", {either({node("Cast", {safe}), safe}), input(kValue)});
}

Pattern layer_norm_pattern() {
  const auto mean = [](const Pattern& of) { return node("ReduceMean", {of, input(1)}); };
  const Pattern centred = input(0) - mean(input(0));
  const Pattern deviation =
      node("Sqrt", {mean(either({node("Pow", {centred, 2}), centred * centred})) + known(2)});
  const Pattern normal = either({centred / deviation, centred * node("Reciprocal", {deviation})});
  return either({normal * input(3) + input(4), normal * input(3), normal});
}

/// Each operator's name, and what it stands for.
const std::vector<std::pair<std::string_view, Pattern>>& patterns() {
  static const auto* const all = [] {
    const Pattern x = input(0);
    const auto half_of_x_times = [&](const Pattern& gate) {
      return either({x * gate * 0.5, x * 0.5 * gate, x * (gate * 0.5)});
    };
    const Pattern cube = either({node("Pow", {x, 3}), x * x * x});
    const double root = std::numbers::sqrt2;
    return new std::vector<std::pair<std::string_view, Pattern>>{
        {"wick.Attention", attention_pattern()},
        {"wick.LayerNorm", layer_norm_pattern()},
        {"wick.GroupNorm",
         node("Reshape", {node("InstanceNormalization", {node("Reshape", {x, known(1)}), input(2), input(3)}),
                          known(4)})},
        {"wick.Gelu", half_of_x_times(node("Erf", {either({x / root, x * (1 / root)})}) + 1)},
        {"wick.GeluTanh",
         half_of_x_times(node("Tanh", {(x + cube * 0.044715) * std::sqrt(2 / std::numbers::pi)}) + 1)},
        {"wick.Silu", x * node("Sigmoid", {x})},
        {"wick.HardSwish", x * node("HardSigmoid", {x})},
        {"wick.ConvAdd", node("Conv", {x, input(1), input(2)}) + input(3)},
    };
  }();
  return *all;
}

struct Match {
  std::array<std::optional<int>, kPlaces> places;
  std::set<size_t> steps;
};
using Matches = std::vector<Match>;

class PatternFinder {
 public:
  PatternFinder(const Program& program, const Block& block) : values_(program.values), steps_(block.steps) {
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (steps_[i].outputs.size() == 1) makers_[steps_[i].outputs[0]] = i;
      for_each_read(steps_[i], [&](int value) { ++readers_[value]; });
    }
    for (const int output : block.outputs) ++readers_[output];
  }

  /// The first way in which a step's result matches, and in which the pattern's steps can be taken out.
  std::optional<Match> find(const Pattern& pattern, size_t step, size_t inputs) const {
    for (const Match& match : extend({}, pattern, steps_[step].outputs[0])) {
      if (is_closed(match, step, inputs)) return match;
    }
    return std::nullopt;
  }

 private:
  /// All the ways in which a match goes on if a value is to match a pattern too.
  Matches extend(Match match, const Pattern& pattern, int value) const {
    if (pattern.place >= 0) {
      std::optional<int>& place = match.places[pattern.place];
      if (place) return *place == value ? Matches{match} : Matches();
      place = value;
    }
    const bool is_known = value >= 0 && values_[value].is_known;
    Matches all;
    switch (pattern.kind) {
      case Pattern::anything: return {match};
      case Pattern::known_value: return is_known ? Matches{match} : all;
      case Pattern::number: return is_known && is_about(values_[value], pattern.value) ? Matches{match} : all;
      case Pattern::step: return extend_by_step(std::move(match), pattern, value);
      case Pattern::either:
        for (const Pattern& choice : pattern.parts)
          std::ranges::move(extend(match, choice, value), std::back_inserter(all));
    }
    return all;
  }

  Matches extend_by_step(Match match, const Pattern& pattern, int value) const {
    const auto maker = makers_.find(value);
    if (maker == makers_.end() || steps_[maker->second].op->name != pattern.op) return {};
    match.steps.insert(maker->second);
    std::vector<int> inputs = steps_[maker->second].inputs;
    inputs.resize(pattern.parts.size(), -1);
    Matches all;
    for (int turn = pattern.op == "Add" || pattern.op == "Mul" ? 2 : 1; turn > 0;
         --turn, std::ranges::reverse(inputs)) {
      Matches so_far{match};
      for (size_t i = 0; i < inputs.size(); ++i) {
        for (const Match& each : std::exchange(so_far, {}))
          std::ranges::move(extend(each, pattern.parts[i], inputs[i]), std::back_inserter(so_far));
      }
      std::ranges::move(so_far, std::back_inserter(all));
    }
    return all;
  }

  static bool is_about(const Argument& constant, double number) {
    return constant.tensor.defined() && constant.tensor.dim() == 0 &&
           std::fabs(constant.read_float() / number - 1) < 1e-6;
  }

  /// Whether only the last step's result leaves the match, and steps of one operator have the same
  /// attributes.
  bool is_closed(const Match& match, size_t last, size_t inputs) const {
    std::map<int, int> reads;
    std::map<const Operator*, std::string> attributes;
    for (const size_t step : match.steps) {
      for (const int value : steps_[step].inputs) ++reads[value];
      const std::string own = describe(steps_[step].attributes);
      if (attributes.try_emplace(steps_[step].op, own).first->second != own) return false;
    }
    return std::ranges::all_of(match.steps, [&](size_t step) {
      const int result = steps_[step].outputs[0];
      return step == last || (reads[result] == readers_.at(result) &&
                              std::count(match.places.begin(), match.places.begin() + inputs, result) == 0);
    });
  }

  const Arguments& values_;
  const std::vector<Step>& steps_;
  std::unordered_map<int, size_t> makers_;
  std::unordered_map<int, int> readers_;
};

}  // namespace

void replace_patterns(const Program& program, Block& block) {
  for (Step& step : block.steps) {
    for (Block& inner : step.blocks) replace_patterns(program, inner);
  }
  const PatternFinder finder(program, block);
  std::vector<bool> is_replaced(block.steps.size());
  std::vector<Step> kept;
  // From the end, so that the longest form of a pattern is found first.
  for (size_t last = block.steps.size(); last-- > 0;) {
    if (is_replaced[last]) continue;
    Step& step = kept.emplace_back(block.steps[last]);
    for (const auto& [name, pattern] : patterns()) {
      const Operator* op = find_operator(name);
      const std::optional<Match> match = step.outputs.size() == 1 && !step.is_known
                                             ? finder.find(pattern, last, op->inputs.size())
                                             : std::nullopt;
      if (!match) continue;
      step = {.op = op, .name = step.name, .outputs = step.outputs, .blocks = {{.outputs = step.outputs}}};
      for (size_t place = 0; place < op->inputs.size(); ++place)
        step.inputs.push_back(match->places[place].value_or(-1));
      for (const size_t part : match->steps) {
        is_replaced[part] = true;
        step.blocks[0].steps.push_back(block.steps[part]);
        for (const Attribute& attribute : block.steps[part].attributes) {
          if (std::ranges::count(step.attributes, attribute.name, &Attribute::name) == 0)
            step.attributes.push_back(attribute);
        }
      }
      break;
    }
  }
  block.steps.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

}  // namespace wick::onnx
