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

/// Planned tensors that are like the examples, but for their shapes.
Tensors stand_ins(const Tensors& examples, const std::vector<Shape>& shapes) {
  Tensors inputs;
  for (size_t i = 0; i < examples.size(); ++i) {
    const Tensor& example = examples[i];
    inputs.push_back(shapes.empty() ? planned_like(example, example.dtype())
                                    : planned(shapes[i], example.options()));
  }
  return inputs;
}

/// Gives values to the tensors that the function has kept, by running the graph up to them.
void fill_kept(GraphBody graph, const Tensors& examples, const std::vector<std::pair<int, Tensor>>& kept) {
  graph.outputs.clear();
  for (const auto& [number, tensor] : kept) graph.outputs.push_back(number);
  const NoGrad no_grad;
  const Tensors values = Graph(std::make_shared<GraphBody>(std::move(graph))).run(examples);
  for (size_t i = 0; i < kept.size(); ++i) take_memory(kept[i].second, values[i]);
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

GraphBody trace_once(const TensorFunction& function, const Tensors& examples,
                     std::vector<std::pair<int, Tensor>>& kept) {
  finish_deferred_work();
  Tracer tracer;
  {
    const ModeScope modes;
    thread_modes.traces = thread_modes.records_gradients = true;
    thread_modes.listener = &tracer;
    const Tensors inputs = stand_ins(examples, {});
    for (const Tensor& input : inputs) tracer.number_of(input, false);
    tracer.graph.inputs = static_cast<int>(inputs.size());
    for (const Tensor& output : function(inputs)) {
      check(output.defined(), "trace: the function returned an undefined tensor");
      tracer.graph.outputs.push_back(tracer.number_of(output));
    }
  }
  for (int number = 0; number < std::ssize(tracer.tensors); ++number) {
    const Tensor& tensor = tracer.tensors[number];
    if (!tracer.graph.values[number].weight.defined() && TensorImpl::shared(tensor).use_count() > 1)
      kept.emplace_back(number, tensor);
  }
  return std::move(tracer.graph);
}

Graph trace(const TensorFunction& function, const Tensors& examples, const TraceOptions& options) {
  check(!examples.empty(), "trace: the function needs at least one input");
  const auto trace_at = [&](const std::vector<Shape>& shapes) {
    const Tensors inputs = shapes.empty() ? examples : stand_ins(examples, shapes);
    // A table that the function makes on its first call is a weight from then on.
    for (int attempt = 0;; ++attempt) {
      std::vector<std::pair<int, Tensor>> kept;
      GraphBody graph = trace_once(function, inputs, kept);
      if (kept.empty()) return graph;
      Tensors values = examples;
      for (size_t i = 0; i < shapes.size(); ++i) values[i] = Tensor::zeros(shapes[i], examples[i].options());
      fill_kept(std::move(graph), values, kept);
      check(attempt == 0 && shapes.empty(),
            "trace: the function keeps a tensor {} after each call, which a graph can't; return it instead",
            kept[0].second.shape());
    }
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
