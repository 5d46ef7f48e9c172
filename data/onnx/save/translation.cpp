#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include <wick/config.h>
#include <wick/core/graph/modes.h>
#include <wick/core/ops/conv.h>
#include <wick/core/ops/epilogue.h>
#include <wick/core/ops/matmul.h>
#include <wick/data/onnx/load.h>
#include <wick/data/onnx/save/model_file.h>
#include <wick/data/onnx/save/step.h>
#include <wick/data/onnx/save/translation.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/deferred.h>

namespace wick::onnx {
namespace saving {
namespace {

constexpr int64_t kOpset = 17, kIrVersion = 8;
/// A size that is free up to here is taken to be free beyond.
constexpr int64_t kUnlimitedSize = 65536;

Terms translate(Step& step) {
  if (step.as<ops::Elementwise>() != nullptr) return translate_elementwise(step);
  if (step.as<ops::Assign>() != nullptr) return translate_assignment(step);
  if (step.as<ops::Epilogue>() != nullptr) return translate_epilogue(step);
  if (step.as<ops::Convolution>() != nullptr) return translate_convolution(step);
  if (step.as<ops::Product>() != nullptr) return translate_product(step);
  // These only tell backward something, under any name.
  if (step.has("own_backward") || step.has("marks_count")) return {step.input(0)};
  for (const auto& table : {tensor_translations(), layer_translations(), resizing_translations()}) {
    const auto found = std::ranges::find(table, step.name(), &NamedTranslation::name);
    if (found != table.end()) return found->translate(step);
  }
  throw Unwritable("");
}

ValueInfo info_of(const GraphPort& port) {
  std::vector<Dimension> shape;
  shape.reserve(port.shape.size());
  for (size_t dim = 0; dim < port.shape.size(); ++dim)
    shape.push_back({port.shape[dim], port.size_names[dim] == "?" ? "" : port.size_names[dim]});
  return {port.name, element_type_of(port.dtype), shape};
}

/// ONNX's tensors never change, and none views another. So a change in place makes a new term for the whole
/// of a tensor's memory, from which its views are taken again.
class GraphTranslator {
 public:
  explicit GraphTranslator(const Graph& graph) : body_(graph.body()), states_(body_.values.size()) {
    for (const GraphPort& port : graph.inputs()) result_.inputs.push_back(info_of(port));
    for (const GraphPort& port : graph.outputs()) result_.outputs.push_back(info_of(port));
    for (const auto* ports : {&result_.inputs, &result_.outputs}) {
      for (const ValueInfo& port : *ports) {
        check(!port.name.empty() && !port.name.starts_with('/') && names_.insert(port.name).second,
              "each input and output needs a name of its own that doesn't start with /, but one is \"{}\"",
              port.name);
      }
    }
  }

  NodeGraph run() && {
    for (const GraphStep& step : body_.steps) add_step(step);
    check(refusals_.empty(), "ONNX can't hold {}", fmt::format("{}", fmt::join(refusals_, ", nor ")));
    Terms outputs;
    for (const int output : body_.outputs)
      outputs.push_back(nodes_.cast(with_sizes_checked(term_of(output)), body_.values[output].dtype));
    nodes_.finish(outputs, result_);
    return std::move(result_);
  }

 private:
  struct State {
    Term term;                         ///< In the value's wide dtype.
    const GraphStep* maker = nullptr;  ///< It is null for an input or a weight.
    int changes = 0;                   ///< Those of its base that the term has seen.
  };

  Term term_of(int number) {
    State& state = states_[number];
    const GraphValue& value = body_.values[number];
    if (!state.term.defined()) {
      const Term given{value.weight.defined() ? add_weight(value) : value.name, value.dtype};
      state.term = nodes_.cast(given, wide_dtype(value.dtype));
    } else if (state.changes != states_[value.base].changes) {
      state.term = view_of(number, states_[value.base].term);
      state.changes = states_[value.base].changes;
    }
    return state.term;
  }

  std::string add_weight(const GraphValue& value) {
    std::string name = value.name;
    while (name.starts_with('/') || !names_.insert(name).second) name.insert(0, "_");
    result_.initializers.push_back({name, value.weight});
    return name;
  }

  /// What a view would show if its base had the elements of `whole`.
  Term view_of(int number, const Term& whole) {
    if (body_.values[number].base == number) return whole;
    const GraphStep& maker = *states_[number].maker;
    const Term source = view_of(maker.inputs[0], whole);
    Step step(nodes_, body_, maker,
              [&](int value) { return value == maker.inputs[0] ? source : states_[value].term; });
    return translate(step)[std::ranges::find(maker.outputs, number) - maker.outputs.begin()];
  }

  void change(int number, Term values) {
    const int base = body_.values[number].base;
    const GraphValue& whole = body_.values[base];
    if (whole.weight.defined()) throw Unwritable(fmt::format("of the weight {}", whole.name));
    values = nodes_.rounded(values, whole.dtype);
    // The view of the elements' numbers says where its own belong.
    const Term before = term_of(base);
    const Term shape = shape_of_value(nodes_, whole, before);
    const Term numbers = nodes_.reshape(nodes_.range(nodes_.add("Size", {before}, {}, DType::int64)), shape);
    if (const Term places = view_of(number, numbers); places.name != numbers.name) {
      const auto flat = [&](const Term& x) { return nodes_.reshape(x, Shape{-1}); };
      values =
          nodes_.reshape(nodes_.add("ScatterElements", {flat(before), flat(places), flat(values)}), shape);
    }
    states_[base].term = values;
    ++states_[base].changes;
  }

  void add_step(const GraphStep& recorded) {
    Step step(nodes_, body_, recorded, [&](int value) { return term_of(value); });
    Terms results;
    try {
      results = translate(step);
      step.check_nothing_else_varies();
      for (size_t input = 0, next = recorded.outputs.size(); input < recorded.inputs.size(); ++input) {
        if (recorded.inputs[input] >= 0 && recorded.operation->changes(input))
          change(recorded.inputs[input], results[next++]);
      }
    } catch (const Unwritable& cause) {
      refusals_.insert(fmt::format("{}{}{}", step.name(), *cause.what() == '\0' ? "" : " ", cause.what()));
      results.assign(recorded.outputs.size(), {"refused"});  // The other steps may have more to name.
    }
    for (size_t i = 0; i < recorded.outputs.size(); ++i) {
      const GraphValue& value = body_.values[recorded.outputs[i]];
      // Runtimes get many operators wrong for empty tensors.
      if (is_always_empty(value))
        results[i] = nodes_.constant(Tensor::empty(value.shape, {wide_dtype(value.dtype)}));
      const bool is_view = value.base != recorded.outputs[i];
      states_[recorded.outputs[i]] = {is_view ? results[i] : nodes_.rounded(results[i], value.dtype),
                                      &recorded, states_[value.base].changes};
    }
  }

  /// Outside a size's range, the traced function would have done something else.
  Term with_sizes_checked(Term output) {
    for (const SizeRange& free : body_.free_sizes) {
      if (free.least <= 1 && free.most >= kUnlimitedSize) continue;
      const auto [input, dim] = free.places[0];
      const Term size = size_of_value(nodes_, body_.values[input], term_of(input), dim);
      const Term is_outside = nodes_.add("Or", {nodes_.compare("Less", size, nodes_.whole(free.least)),
                                                nodes_.compare("Less", nodes_.whole(free.most), size)});
      output = nodes_.checked(output, is_outside,
                              fmt::format("{} must lie from {} to {}", free.name, free.least, free.most));
    }
    return output;
  }

  const GraphBody& body_;
  std::vector<State> states_;
  NodeBuilder nodes_;
  NodeGraph result_{.name = "wick"};
  std::set<std::string> names_, refusals_;
};

}  // namespace
}  // namespace saving

Model model_of(const Graph& graph, const Metadata& metadata) {
  finish_deferred_work();
  const KernelScope untraced;
  std::optional<Model> stored = stored_model(graph);
  Model model = stored ? std::move(*stored) : Model{saving::kIrVersion,
                                                    saving::kOpset,
                                                    "wick",
                                                    WICK_VERSION,
                                                    {},
                                                    saving::GraphTranslator(graph).run()};
  model.metadata = metadata;
  model.metadata.insert(graph.metadata().begin(), graph.metadata().end());
  return model;
}

}  // namespace wick::onnx

void wick::Graph::save(const std::filesystem::path& path, const Metadata& metadata) const {
  onnx::Model model;
  try {
    model = onnx::model_of(*this, metadata);
  } catch (const Error& error) {
    fail("cannot write {}: {}", path.string(), error.what());
  }
  onnx::write_model(path, model);
}
