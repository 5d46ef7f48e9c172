// Making a graph of what a function does.
#include <algorithm>

#include <wick/core/graph/graph_body.h>
#include <wick/core/graph/modes.h>
#include <wick/core/shape.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/deferred.h>

namespace wick {
namespace {

class Tracer final : public RecordListener {
 public:
  /// A tensor that is new to the trace came from outside.
  int number_of(const Tensor& tensor, bool is_weight = true) {
    if (!tensor.defined()) return -1;
    const auto number = static_cast<int>(graph.values.size());
    const auto [entry, is_new] = numbers_.try_emplace(TensorImpl::shared(tensor).get(), number);
    if (!is_new) return entry->second;
    const int base = bases_.try_emplace(&storage_of(tensor), number).first->second;
    graph.values.push_back({fmt::format("%{}", number), tensor.dtype(), tensor.device(), tensor.shape(),
                            is_weight ? tensor : Tensor(), base, std::vector<std::string>(tensor.dim())});
    tensors.push_back(tensor);
    return number;
  }

  void add(const Record& record) override {
    GraphStep step{.operation = record.operation->clone(), .with_gradients = record.with_gradients};
    for (const Tensor& input : record.inputs) step.inputs.push_back(number_of(input));
    for (const Tensor& output : record.outputs) step.outputs.push_back(number_of(output, false));
    graph.steps.push_back(std::move(step));
  }

  void add_host_work(const char* what) override {
    fail("trace: a graph can't hold a function that {}", what);
  }

  GraphBody graph;
  Tensors tensors;  ///< Each value's. They are kept so that no other tensor gets one's address.

 private:
  std::unordered_map<const TensorImpl*, int> numbers_;
  std::unordered_map<const Storage*, int> bases_;
};

/// Gives values to the results that the function has kept, such as a table that it makes at its first call,
/// by running the steps that lead to them. Returns one of them, if there are any.
Tensor fill_kept_results(const Tracer& tracer, const std::function<Tensors()>& make_inputs) {
  auto graph = std::make_shared<GraphBody>(tracer.graph);
  graph->outputs.clear();
  for (int number = 0; number < std::ssize(tracer.tensors); ++number) {
    if (!graph->values[number].weight.defined() && TensorImpl::shared(tracer.tensors[number]).use_count() > 1)
      graph->outputs.push_back(number);
  }
  if (graph->outputs.empty()) return {};
  drop_unused(*graph, false);
  const NoGrad no_grad;
  const Tensors values = Graph(graph).run(make_inputs());
  for (size_t i = 0; i < values.size(); ++i) take_memory(tracer.tensors[graph->outputs[i]], values[i]);
  return values[0];
}

/// Traces at the examples' sizes or, if there are any, at these shapes.
GraphBody trace_once(const TensorFunction& function, const Tensors& examples,
                     const std::vector<Shape>& shapes, Tensor& kept) {
  const auto inputs_from = [&](Tensor (*make)(const Shape&, const TensorOptions&)) {
    Tensors inputs;
    for (size_t i = 0; i < shapes.size(); ++i) inputs.push_back(make(shapes[i], examples[i].options()));
    return inputs;
  };
  const auto real_inputs = [&] { return shapes.empty() ? examples : inputs_from(Tensor::zeros); };
  finish_deferred_work();
  Tracer tracer;
  try {
    const ModeScope modes;
    thread_modes.traces = thread_modes.records_gradients = true;
    thread_modes.listener = &tracer;
    Tensors inputs = inputs_from(planned);
    for (size_t i = 0; shapes.empty() && i < examples.size(); ++i)
      inputs.push_back(planned_like(examples[i], examples[i].dtype()));
    for (const Tensor& input : inputs) tracer.number_of(input, false);
    tracer.graph.inputs = static_cast<int>(inputs.size());
    for (const Tensor& output : function(inputs)) {
      check(output.defined(), "trace: the function returned an undefined tensor");
      tracer.graph.outputs.push_back(tracer.number_of(output));
    }
  } catch (...) {
    fill_kept_results(tracer, real_inputs);
    throw;
  }
  kept = fill_kept_results(tracer, real_inputs);
  return std::move(tracer.graph);
}

void name_values(GraphBody& graph, const TraceOptions& options) {
  std::unordered_map<const TensorImpl*, std::string> names;
  for (const auto& [name, tensor] : options.weight_names)
    names.try_emplace(TensorImpl::shared(tensor).get(), name);
  for (int number = 0, results = 0, unnamed = 0; GraphValue & value : graph.values) {
    if (number < graph.inputs) {
      value.name =
          number < std::ssize(options.input_names) ? options.input_names[number] : fmt::format("x{}", number);
    } else if (const auto found = names.find(TensorImpl::shared(value.weight).get()); found != names.end()) {
      value.name = found->second;
    } else {
      value.name =
          value.weight.defined() ? fmt::format("weight{}", unnamed++) : fmt::format("%{}", ++results);
    }
    ++number;
  }
  graph.output_names = options.output_names;
}

std::vector<SizeRange> wanted_free_sizes(const Tensors& examples, const TraceOptions& options) {
  std::vector<FreeSize> wanted = options.free_sizes;
  const bool frees_batch = wanted.empty() && options.free_batch && examples[0].dim() > 0;
  for (int input = 0; frees_batch && input < std::ssize(examples); ++input) {
    if (examples[input].dim() > 0 && examples[input].size(0) == examples[0].size(0))
      wanted.push_back({"batch", input});
  }
  std::vector<SizeRange> sizes;
  for (const auto& [name, input, dim] : wanted) {
    check(input >= 0 && input < std::ssize(examples) && examples[input].dim() > 0,
          "trace: there is no input {} with a size to call \"{}\"", input, name);
    const int64_t size = examples[input].size(dim);
    auto free = std::ranges::find(sizes, name, &SizeRange::name);
    if (free == sizes.end()) free = sizes.insert(free, {name, {}, size, size});
    check(free->least == size, "trace: the size \"{}\" is {} in one example and {} in another", name,
          free->least, size);
    free->places.emplace_back(input, wrap_dim("trace", dim, examples[input].dim()));
  }
  return sizes;
}

}  // namespace

Graph trace(const TensorFunction& function, const Tensors& examples, const TraceOptions& options) {
  check(!examples.empty(), "trace: the function needs at least one input");
  const auto trace_at = [&](const std::vector<Shape>& shapes) {
    Tensor kept;
    GraphBody traced = trace_once(function, examples, shapes, kept);
    // A table that the function makes at its first call is a weight from then on.
    if (kept.defined() && shapes.empty()) traced = trace_once(function, examples, shapes, kept);
    if (kept.defined())
      fail("trace: the function keeps a tensor {} after each call, which a graph can't; return it instead",
           kept.shape());
    return traced;
  };
  auto graph = std::make_shared<GraphBody>(trace_at({}));
  check(!graph->outputs.empty(), "trace: the function returned no tensor");
  name_values(*graph, options);
  graph->free_sizes = wanted_free_sizes(examples, options);
  free_the_sizes(*graph, trace_at);
  for (const SizeRange& free : graph->free_sizes) {
    check(free.least < free.most || options.free_sizes.empty(),
          "trace: the size \"{}\" can't be free, since the function fails or does something else beside {}",
          free.name, free.least);
  }
  std::erase_if(graph->free_sizes, [](const SizeRange& free) { return free.least == free.most; });
  return Graph(std::move(graph));
}

}  // namespace wick
