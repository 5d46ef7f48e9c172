// A trace sees only numbers, such as the shape of a view. Traces at other sizes show which of them vary, and
// each of those must follow from the sizes of the tensors before it.
#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include <wick/core/graph/graph_body.h>
#include <wick/kernels/runtime/check.h>

namespace wick {
namespace {

/// A number in each of the traces.
using Series = std::vector<long double>;

bool is_steady(const Series& series) {
  return std::ranges::all_of(series, [&](long double each) {
    return each == series[0] || (std::isnan(each) && std::isnan(series[0]));
  });
}

bool is_same_weight(const Tensor& a, const Tensor& b) {
  if (a.is(b) || !a.defined() || !b.defined()) return a.is(b);
  // Each call makes its own constants.
  return !a.requires_grad() && a.shape() == b.shape() && a.to_vector() == b.to_vector();
}

bool has_same_structure(const GraphBody& a, const GraphBody& b) {
  const auto same_value = [](const GraphValue& x, const GraphValue& y) {
    return x.dtype == y.dtype && x.shape.size() == y.shape.size() && is_same_weight(x.weight, y.weight);
  };
  const auto same_step = [](const GraphStep& x, const GraphStep& y) {
    return std::string_view(x.operation->name()) == y.operation->name() && x.inputs == y.inputs &&
           x.outputs == y.outputs && x.with_gradients == y.with_gradients &&
           x.operation->attributes().structure() == y.operation->attributes().structure();
  };
  return a.outputs == b.outputs && std::ranges::equal(a.values, b.values, same_value) &&
         std::ranges::equal(a.steps, b.steps, same_step);
}

/// Finds rules from the traces so far, of which the first is the graph's own.
class RuleFinder {
 public:
  explicit RuleFinder(const std::vector<GraphBody>& traces) : traces_(traces) {}

  Series sizes_of(int value, int dim) const {
    Series series;
    for (const GraphBody& trace : traces_)
      series.push_back(static_cast<long double>(trace.values[value].shape[dim]));
    return series;
  }

  /// The rules of each step, unless some number has none.
  std::optional<std::vector<std::vector<SizeRule>>> find_all() {
    const GraphBody& graph = traces_[0];
    for (int input = 0; input < graph.inputs; ++input) learn_sizes(input);
    std::vector<std::vector<SizeRule>> all(graph.steps.size());
    for (size_t step = 0; step < all.size(); ++step) {
      std::vector<Attributes> attributes;
      attributes.reserve(traces_.size());
      for (const GraphBody& trace : traces_) attributes.push_back(trace.steps[step].operation->attributes());
      for (size_t number = 0; number < attributes[0].count_numbers(); ++number) {
        Series series;
        for (const Attributes& each : attributes) series.push_back(each.number(number));
        if (is_steady(series)) continue;
        std::optional<SizeRule> rule = explain(series);
        if (!rule) return std::nullopt;
        rule->number = number;
        all[step].push_back(*rule);
      }
      for (const int output : graph.steps[step].outputs) learn_sizes(output);
    }
    return all;
  }

 private:
  struct Product {
    std::vector<std::pair<int, int>> sizes;
    Series series;
  };

  /// Adds a value's sizes to those that a rule may use, alone and in products of up to three.
  void learn_sizes(int value) {
    for (int dim = 0; dim < std::ssize(traces_[0].values[value].shape); ++dim) {
      const Series own = sizes_of(value, dim);
      if (is_steady(own) || std::ranges::count(products_[1], own, &Product::series) > 0) continue;
      for (size_t degree = 1; degree < products_.size(); ++degree) {
        for (Product product : products_[degree - 1]) {
          product.sizes.emplace_back(value, dim);
          for (size_t i = 0; i < own.size(); ++i) product.series[i] *= own[i];
          products_[degree].push_back(std::move(product));
        }
      }
    }
  }

  /// The simplest rule that gives the series: a product itself if there is one, or else a line through one.
  std::optional<SizeRule> explain(const Series& series) const {
    for (const bool is_line : {false, true}) {
      for (size_t degree = 1; degree < products_.size(); ++degree) {
        for (const Product& product : products_[degree]) {
          const auto [low, high] = std::ranges::minmax_element(product.series);
          const auto at = [&](auto place) { return series[place - product.series.begin()]; };
          const long double factor = is_line ? (at(high) - at(low)) / (*high - *low) : 1;
          const long double offset = is_line ? at(low) - factor * *low : 0;
          const auto is_on_line = [&](long double size, long double number) {
            return std::fabs(factor * size + offset - number) <=
                   1e-14L * std::fabs(number) + 1e-14L * std::fabs(offset);
          };
          if (std::ranges::equal(product.series, series, is_on_line))
            return SizeRule{0, product.sizes, factor, offset};
        }
      }
    }
    return std::nullopt;
  }

  const std::vector<GraphBody>& traces_;
  /// By their number of factors.
  std::vector<std::vector<Product>> products_{{{{}, Series(traces_.size(), 1)}}, {}, {}, {}};
};

/// The traces that agree with a graph.
class Trials {
 public:
  Trials(const GraphBody& graph, const std::function<GraphBody(const std::vector<Shape>&)>& trace_at)
      : traces{graph}, trace_at_(trace_at) {}

  /// Traces with some sizes changed, and keeps the trace if one set of rules explains it and all before.
  bool add(const std::vector<std::pair<const SizeRange*, int64_t>>& changes) {
    std::vector<Shape> shapes(traces[0].inputs);
    for (size_t input = 0; input < shapes.size(); ++input) shapes[input] = traces[0].values[input].shape;
    for (const auto& [free, size] : changes) {
      for (const auto& [input, dim] : free->places) shapes[input][dim] = size;
    }
    try {
      traces.push_back(trace_at_(shapes));
    } catch (const Error&) {  // The function refuses these sizes, and so will the graph.
      return false;
    }
    if (has_same_structure(traces[0], traces.back()) && RuleFinder(traces).find_all()) return true;
    traces.pop_back();
    return false;
  }

  /// Goes up or down from the example's size, and returns the end of the range that works.
  int64_t reach(const SizeRange& free, int64_t given, int direction) {
    // Behind strides of up to 32, each size takes several values in a row, and so every remainder that
    // matters.
    constexpr int64_t near[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96};
    int64_t good = given;
    for (const int64_t distance : near) {
      const int64_t size = std::max<int64_t>(given + direction * distance, 1);
      if (size == good || add({{&free, size}})) {
        good = size;
        continue;
      }
      // What fails so near may come and go, so every size up to it is tried.
      for (good = given; add({{&free, good + direction}});) good += direction;
      return good;
    }
    for (int64_t size : direction > 0 ? Shape{8 * given + 101, 64 * given + 512, 1024 * given + 65536}
                                      : Shape{(good + 1) / 2, 1}) {
      if (size == good || add({{&free, size}})) {
        good = size;
        continue;
      }
      while (std::abs(size - good) > 1) {
        const int64_t middle = (size + good) / 2;
        (add({{&free, middle}}) ? good : size) = middle;
      }
      break;
    }
    return good;
  }

  std::vector<GraphBody> traces;

 private:
  const std::function<GraphBody(const std::vector<Shape>&)>& trace_at_;
};

}  // namespace

void free_the_sizes(GraphBody& graph, const std::function<GraphBody(const std::vector<Shape>&)>& trace_at) {
  Trials trials(graph, trace_at);
  for (SizeRange& free : graph.free_sizes) {
    const int64_t given = free.least;
    const auto before = std::ssize(trials.traces);
    free.most = trials.reach(free, given, 1);
    if (given > 1) free.least = trials.reach(free, given, -1);
    // Any two points lie on a line, and three may by chance.
    if (std::ssize(trials.traces) < before + 3) {
      trials.traces.erase(trials.traces.begin() + before, trials.traces.end());
      free.least = free.most = given;
    }
  }
  // What a function does may also depend on how two sizes compare.
  for (const SizeRange& high : graph.free_sizes) {
    for (const SizeRange& low : graph.free_sizes) {
      if (&high == &low || high.least == high.most || low.least == low.most) continue;
      check(trials.add({{&high, high.most}, {&low, low.least}}),
            "trace: the sizes \"{}\" and \"{}\" are free only one at a time; fix one of them", high.name,
            low.name);
    }
  }
  std::vector<std::pair<const SizeRange*, int64_t>> together;
  together.reserve(graph.free_sizes.size());
  for (const SizeRange& free : graph.free_sizes)
    together.emplace_back(&free, std::min(free.most, free.least + 200 + std::ssize(together)));
  check(together.size() < 2 || trials.add(together),
        "trace: the free sizes are so only one at a time; fix one of them");

  RuleFinder finder(trials.traces);
  const auto rules =
      finder.find_all().value();  // NOLINT(bugprone-unchecked-optional-access): add() has checked.
  for (size_t step = 0; step < rules.size(); ++step) graph.steps[step].rules = rules[step];
  for (int number = 0; number < std::ssize(graph.values); ++number) {
    for (int dim = 0; dim < std::ssize(graph.values[number].shape); ++dim) {
      const Series series = finder.sizes_of(number, dim);
      if (is_steady(series)) continue;
      const auto free = std::ranges::find_if(graph.free_sizes, [&](const SizeRange& each) {
        return finder.sizes_of(each.places[0].first, each.places[0].second) == series;
      });
      graph.values[number].size_names[dim] = free == graph.free_sizes.end() ? "?" : free->name;
    }
  }
}

}  // namespace wick
