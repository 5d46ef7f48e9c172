#include <algorithm>
#include <map>

#include <wick/apps/trainer/loop/model_calls.h>
#include <wick/core/autocast.h>
#include <wick/core/graph/graph_body.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

constexpr size_t kMostShapes = 32;

std::vector<std::string> numbered_names(const std::string& stem, size_t count) {
  std::vector<std::string> names(count, stem);
  for (size_t i = 0; i < count && count > 1; ++i) names[i] += std::to_string(i);
  return names;
}

/// It stands in if the task has only called forward(), or if this job has made no step.
nn::detail::Call call_with_images(const Run& run) {
  check(run.train_set.tensors().empty(), "the task hasn't called the model itself, as in model(x)");
  Shape shape = run.train_set.shape();
  shape[0] = 2;
  return {{planned(shape, {.device = run.job.device})},
          [](nn::Module& model, const Tensors& inputs) { return Tensors{model.forward(inputs[0])}; }};
}

}  // namespace

nn::detail::CallWatch ModelCalls::watch(const nn::Module& model) {
  return {model, [this, &model](const nn::detail::Call& call) { see(call, model.training()); }};
}

void ModelCalls::see(const nn::detail::Call& call, bool is_training) {
  if (++count_ == 2) first_late_storage_ = Storage::next_number;
  if (std::ranges::count(call.inputs, 0, &Tensor::numel) > 0) return;
  if (!call_ || (is_of_training_ && !is_training)) {
    call_ = call;
    is_of_training_ = is_training;
  }
  std::vector<Shape> shapes;
  shapes.reserve(call.inputs.size());
  for (const Tensor& input : call.inputs) shapes.push_back(input.shape());
  if (shapes_.size() < kMostShapes && std::ranges::count(shapes_, shapes) == 0) shapes_.push_back(shapes);
}

// Sizes that have been equal in all calls get one name.
std::vector<FreeSize> ModelCalls::varied_sizes() const {
  if (!call_) return {};
  const Tensors& inputs = call_->inputs;
  std::map<Shape, std::string> names;
  std::vector<FreeSize> sizes;
  for (int input = 0; input < std::ssize(inputs); ++input) {
    for (int dim = 0; dim < inputs[input].dim(); ++dim) {
      Shape series{inputs[input].size(dim)};
      for (const std::vector<Shape>& shapes : shapes_) {
        if (std::ranges::equal(shapes, inputs, {}, std::ranges::ssize, &Tensor::dim))
          series.push_back(shapes[input][dim]);
      }
      const bool varies = std::ranges::min(series) < std::ranges::max(series);
      const bool is_batch = dim == 0 && (names.empty() || names.contains(series));
      if (!varies && !is_batch) continue;
      const std::string name = names.empty() ? "batch" : fmt::format("size{}", names.size());
      sizes.push_back({names.try_emplace(series, name).first->second, input, dim});
    }
  }
  return names.size() > 1 ? sizes : std::vector<FreeSize>();
}

Graph ModelCalls::trace(nn::Module& model, const Run& run) const {
  const nn::detail::Call call = call_ ? *call_ : call_with_images(run);
  check(
      call.repeat != nullptr,
      "the model's forward() takes something besides tensors, numbers, strings, and optionals and vectors of "
      "those");
  check(!model.has_hooks(), "the model has a hook, which a graph can't hold");
  Tensors examples;
  for (const Tensor& input : call.inputs) {
    const DType dtype = is_floating(input.dtype()) ? DType::float32 : input.dtype();
    examples.push_back(Tensor::zeros(input.shape(), {dtype, input.device(), input.options().layout}));
  }
  const uint64_t first_own_storage = Storage::next_number;
  const auto function = [&](const Tensors& inputs) { return call.repeat(model, inputs); };
  const Graph graph = [&] {
    try {
      if (const std::vector<FreeSize> sizes = varied_sizes(); !sizes.empty())
        return trace_model(model, function, examples, sizes);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): then only the batch is free.
    }
    return trace_model(model, function, examples);
  }();

  // Such a tensor may be a part of the last batch, which the file would give for all others.
  const NamedTensors state = model.state_dict();
  for (const auto& [name, weight] : graph.weights()) {
    const uint64_t number = storage_of(weight).number;
    check(
        number < first_late_storage_ || number >= first_own_storage ||
            std::ranges::count(state, name, &NamedTensor::name) > 0,
        "the model uses a tensor {} that it got during the run; pass that to forward(), or make it a buffer",
        weight.shape());
  }
  return graph;
}

Graph trace_model(const nn::Module& model, const TensorFunction& function, const Tensors& examples,
                  std::vector<FreeSize> free_sizes) {
  TraceOptions options{.input_names = numbered_names("input", examples.size()),
                       .free_sizes = std::move(free_sizes),
                       .weight_names = model.named_parameters()};
  for (const NamedTensor& buffer : model.named_buffers()) options.weight_names.push_back(buffer);
  const auto predict = [&](const Tensors& inputs) {
    const NoGrad no_grad;
    return function(inputs);
  };
  const Autocast full_precision(DType::float32);
  auto named = std::make_shared<GraphBody>(wick::trace(predict, examples, options).body());
  named->output_names = numbered_names("output", named->outputs.size());
  return Graph(std::move(named));
}

}  // namespace wick::trainer
