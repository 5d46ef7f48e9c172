// A program behind Graph's interface.
#include <algorithm>
#include <map>
#include <mutex>

#include <wick/core/autocast.h>
#include <wick/core/graph/graph_body.h>
#include <wick/core/graph/modes.h>
#include <wick/data/onnx/limits.h>
#include <wick/data/onnx/load.h>
#include <wick/data/onnx/loading/analysis.h>
#include <wick/data/onnx/loading/context.h>
#include <wick/data/onnx/operators/types.h>
#include <wick/kernels/runtime/deferred.h>

namespace wick::onnx {
namespace {

std::vector<GraphPort> ports_of(const std::vector<ValueInfo>& infos) {
  std::vector<GraphPort> ports;
  std::ranges::transform(infos, std::back_inserter(ports), make_port);
  return ports;
}

/// What a graph shares with those that are made from it.
struct Source {
  std::string origin;
  Model model;  ///< Its initializers have only their names.
};

class LoadedGraph final : public GraphProgram {
 public:
  LoadedGraph(std::shared_ptr<const Source> source, Program program, std::shared_ptr<Constants> constants)
      : source_(std::move(source)), program_(std::move(program)), constants_(std::move(constants)) {}

  static Graph make(const std::shared_ptr<const Source>& source, Program program,
                    std::shared_ptr<Constants> constants = nullptr) {
    return Graph(std::make_shared<GraphBody>(
        GraphBody{.program = std::make_shared<LoadedGraph>(source, std::move(program), std::move(constants)),
                  .metadata = source->model.metadata}));
  }

  Tensors run(const Tensors& inputs) const override {
    const auto place = [&] { return source_->origin; };
    return with_context(place, [&] {
      check_inputs(inputs);
      if (!constants_) return interpret(program_, inputs, kMostTrips);
      if (const std::optional<Graph> plan = thread_modes.traces ? std::nullopt : plan_for(inputs))
        return plan->run(inputs);
      const ConstantsScope scope(constants_.get());
      const NoGrad no_grad;
      return interpret(program_, inputs, kMostTrips);
    });
  }

  std::vector<GraphPort> inputs() const override { return ports_of(program_.declared_inputs); }
  std::vector<GraphPort> outputs() const override { return ports_of(program_.main.declared_outputs); }
  void print(std::ostream& out) const override { onnx::print(out, program_); }

  NamedTensors weights() const override {
    NamedTensors named;
    for (size_t number = 0; number < count_initializers(); ++number) {
      if (!program_.values[number].is_known)
        named.push_back({program_.names[number], program_.values[number].tensor});
    }
    return named;
  }

  Graph to(Device device) const override {
    if (constants_) return frozen(copy_on(device));
    Program copy = copy_on(device);
    for (size_t number = 0; number < count_initializers(); ++number) {
      if (program_.values[number].tensor.requires_grad()) copy.values[number].tensor.requires_grad_();
    }
    return make(source_, std::move(copy));
  }

  Graph freeze() const override { return frozen(copy_on(program_.device)); }

  Model model() const {
    Model whole = source_->model;
    for (size_t number = 0; number < count_initializers(); ++number)
      whole.graph.initializers[number].value = {program_.values[number].tensor.detach(),
                                                program_.values[number].type};
    return whole;
  }

 private:
  static constexpr size_t kMostPlans = 64;
  /// A plan lists each trip of a loop.
  static constexpr int64_t kMostTripsInPlan = 256;

  size_t count_initializers() const { return source_->model.graph.initializers.size(); }

  void check_inputs(const Tensors& inputs) const {
    const std::vector<ValueInfo>& declared = program_.declared_inputs;
    check(inputs.size() == declared.size(), "the graph takes {} inputs, but got {}", declared.size(),
          inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Tensor& input = inputs[i];
      const auto agrees = [](const Dimension& dim, int64_t size) { return dim.size < 0 || dim.size == size; };
      if (input.dtype() == traits_of(declared[i].type).dtype && input.device() == program_.device &&
          (!declared[i].shape || std::ranges::equal(*declared[i].shape, input.shape(), agrees)))
        continue;
      fail("the graph's input {} is {} on {}, but it got {}{} on {}", declared[i].name,
           make_port(declared[i]).type(), program_.device, input.dtype(), input.shape(), input.device());
    }
  }

  /// With copies of all weights and constants, but for those that stay on the host.
  Program copy_on(Device device) const {
    Program copy = program_;
    copy.device = device;
    for (Argument& value : copy.values) {
      if (value.is_known || !value.tensor.defined()) continue;
      value.tensor =
          device == program_.device ? value.tensor.detach().clone() : value.tensor.detach().to(device);
    }
    return copy;
  }

  Graph frozen(Program program) const {
    finish_deferred_work();
    const KernelScope untraced;
    with_context([&] { return source_->origin; },
                 [&] { fold_constant_steps(program, count_initializers()); });
    arrange_all_filters(program);
    auto constants = std::make_shared<Constants>();
    for (const Argument& value : program.values) {
      if (value.tensor.defined())
        constants->add(storage_of(value.tensor).data, storage_of(value.tensor).bytes);
    }
    synchronize(program.device);  // Other threads' streams will read the constants.
    return make(source_, std::move(program), std::move(constants));
  }

  /// The operations for inputs of these sizes, with all that follows from the sizes computed once. There are
  /// none if they depend on the inputs' values.
  std::optional<Graph> plan_for(const Tensors& inputs) const {
    std::pair<DType, std::vector<Shape>> key{autocast_dtype(), {}};
    for (const Tensor& input : inputs) key.second.insert(key.second.end(), {input.shape(), input.strides()});
    const std::scoped_lock lock(mutex_);
    if (const auto found = plans_.find(key); found != plans_.end()) return found->second;
    if (plans_.size() == kMostPlans) plans_.erase(plans_.begin());
    const auto predict = [&](const Tensors& examples) {
      const NoGrad no_grad;
      return interpret(program_, examples, kMostTripsInPlan);
    };
    try {
      const Graph traced = trace(predict, inputs, {.free_batch = false});
      std::unordered_map<const TensorImpl*, Tensor> constant;
      for (const auto& [name, weight] : traced.weights()) constant[TensorImpl::shared(weight).get()] = weight;
      return plans_[key] = freeze_with(traced, constant, constants_);
    } catch (const Error&) {  // If it is a fault of the model or the inputs, the interpreter reports it.
      return plans_[key] = std::nullopt;
    }
  }

  std::shared_ptr<const Source> source_;
  Program program_;
  std::shared_ptr<Constants> constants_;  ///< Only a frozen graph has them, and plans.
  mutable std::mutex mutex_;
  mutable std::map<std::pair<DType, std::vector<Shape>>, std::optional<Graph>> plans_;
};

}  // namespace

GraphPort make_port(const ValueInfo& info) {
  const TypeTraits* traits = find_type(info.type);
  GraphPort port{.name = info.name,
                 .dtype = traits == nullptr ? DType::float32 : traits->dtype,
                 .has_shape = info.shape.has_value(),
                 .declared_type = name_of(info.type)};
  for (const Dimension& dim : info.shape.value_or(std::vector<Dimension>())) {
    port.shape.push_back(dim.size);
    port.size_names.push_back(dim.size >= 0 ? "" : (dim.name.empty() ? "?" : dim.name));
  }
  return port;
}

Graph make_graph(Model model, const std::string& origin) {
  Program program = with_context([&] { return origin; }, [&] { return compile(model); });
  for (Initializer& initializer : model.graph.initializers) initializer.value = {};
  return LoadedGraph::make(std::make_shared<Source>(Source{origin, std::move(model)}), std::move(program));
}

std::optional<Model> stored_model(const Graph& graph) {
  const auto* loaded = dynamic_cast<const LoadedGraph*>(graph.body().program.get());
  return loaded == nullptr ? std::nullopt : std::optional(loaded->model());
}

}  // namespace wick::onnx

wick::Graph wick::Graph::load(const std::filesystem::path& path) {
  return onnx::make_graph(onnx::read_model(path), path);
}
