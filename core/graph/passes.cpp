// Rewriting a graph: for another device, and for prediction.
#include <algorithm>

#include <wick/core/graph/graph_body.h>
#include <wick/core/graph/modes.h>
#include <wick/core/ops/copy.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/deferred.h>

namespace wick {
namespace {

/// For each value, whether a step changes its memory in place. Only the entries of bases count.
std::vector<bool> changed_values(const GraphBody& graph) {
  std::vector<bool> changed(graph.values.size());
  for (const GraphStep& step : graph.steps) {
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (step.inputs[i] >= 0 && step.operation->changes(i))
        changed[graph.values[step.inputs[i]].base] = true;
    }
  }
  return changed;
}

/// Runs the steps that read only constants, and makes their results constants too.
void fold_constants(GraphBody& graph, std::vector<bool> is_constant) {
  std::vector<bool> must_be_fresh = changed_values(graph);
  for (const int output : graph.outputs) must_be_fresh[graph.values[output].base] = true;
  std::erase_if(graph.steps, [&](const GraphStep& step) {
    const auto stays = [&](int output) { return must_be_fresh[graph.values[output].base]; };
    const auto varies = [&](int input) { return input >= 0 && !is_constant[input]; };
    if (step.outputs.empty() || !step.rules.empty() || step.operation->draws() ||
        std::ranges::any_of(step.inputs, varies) || std::ranges::any_of(step.outputs, stays))
      return false;
    Tensors inputs;
    for (const int input : step.inputs) inputs.push_back(input < 0 ? Tensor() : graph.values[input].weight);
    const Tensors results = issue(step.operation->clone(), std::move(inputs));
    for (size_t i = 0; i < results.size(); ++i) {
      graph.values[step.outputs[i]].weight = results[i];
      is_constant[step.outputs[i]] = true;
    }
    return true;
  });
}

}  // namespace

void drop_unused(GraphBody& graph, bool keeps_changes_to_inputs) {
  std::vector<bool> is_used(graph.values.size());
  const auto use = [&](int value) {
    if (value >= 0) is_used[value] = is_used[graph.values[value].base] = true;
  };
  std::ranges::for_each(graph.outputs, use);
  for (int input = 0; keeps_changes_to_inputs && input < graph.inputs; ++input) use(input);
  std::vector<GraphStep> kept;
  for (auto step = graph.steps.rbegin(); step != graph.steps.rend(); ++step) {
    bool is_needed = std::ranges::any_of(step->outputs, [&](int output) { return is_used[output]; });
    for (size_t i = 0; i < step->inputs.size(); ++i) {
      const int input = step->inputs[i];
      is_needed =
          is_needed || (input >= 0 && step->operation->changes(i) && is_used[graph.values[input].base]);
    }
    if (!is_needed) continue;
    std::ranges::for_each(step->inputs, use);
    for (const SizeRule& rule : step->rules) {
      for (const auto& [value, dim] : rule.sizes) use(value);
    }
    kept.push_back(std::move(*step));
  }
  graph.steps.assign(kept.rbegin(), kept.rend());
  for (size_t number = 0; number < is_used.size(); ++number) {
    if (!is_used[number]) graph.values[number].weight = {};
  }
}

void add_constant(Constants& constants, const Tensor& tensor) {
  if (tensor.is_contiguous(tensor.options().layout)) constants.add(address_of(tensor), tensor.nbytes());
}

Graph freeze_with(const Graph& graph, const std::unordered_map<const TensorImpl*, Tensor>& replacements,
                  std::shared_ptr<Constants> constants) {
  finish_deferred_work();
  const KernelScope untraced;
  auto frozen = std::make_shared<GraphBody>(graph.body());
  const std::vector<bool> changed = changed_values(*frozen);
  std::vector<bool> is_constant(changed.size());
  for (size_t number = 0; number < changed.size(); ++number) {
    GraphValue& value = frozen->values[number];
    check(!value.weight.defined() || !changed[number],
          "freeze: the graph changes its weight {}; trace the model in evaluation mode", value.name);
    const auto found = replacements.find(TensorImpl::shared(value.weight).get());
    is_constant[number] = found != replacements.end();
    if (is_constant[number]) value.weight = found->second;
  }
  fold_constants(*frozen, is_constant);
  drop_unused(*frozen, true);
  // A caller may change a result in place, so none shares a weight's memory.
  for (int& output : frozen->outputs) {
    if (!frozen->values[frozen->values[output].base].weight.defined()) continue;
    const auto copy = static_cast<int>(frozen->values.size());
    frozen->steps.push_back({std::make_shared<Defined<ops::Copy>>(ops::Copy{"clone"}), {output}, {copy}});
    GraphValue& value = frozen->values.emplace_back(frozen->values[output]);
    value.name += "_copy";
    value.weight = {};
    output = value.base = copy;
  }
  frozen->constants = std::move(constants);
  // Other threads' streams will read the constants.
  if (std::ranges::count(frozen->values, Device::cuda, &GraphValue::device) > 0) synchronize(Device::cuda);
  return Graph(std::move(frozen));
}

Graph Graph::freeze() const {
  if (body_->program) return body_->program->freeze();
  for (const GraphStep& step : body_->steps) {
    check(!step.operation->draws(),
          "freeze: the graph draws at random, in {}; trace the model in evaluation mode",
          step.operation->name());
  }
  std::unordered_map<const TensorImpl*, Tensor> copies;
  for (const auto& [name, weight] : weights())
    copies[TensorImpl::shared(weight).get()] = weight.detach().clone();
  const auto constants = std::make_shared<Constants>();
  Graph frozen = freeze_with(*this, copies, constants);
  for (const auto& [name, weight] : frozen.weights()) add_constant(*constants, weight);
  return frozen;
}

Graph Graph::to(Device device) const {
  if (body_->program) return body_->program->to(device);
  auto moved = std::make_shared<GraphBody>(*body_);
  moved->constants = nullptr;
  const Device home = body_->values[0].device;
  for (GraphValue& value : moved->values) {
    if (value.device != home) continue;
    value.device = device;
    if (!value.weight.defined()) continue;
    check(&moved->values[value.base] == &value || body_->constants,
          "to: the graph's weight {} is a view of another, and their copies would come apart; make it inside "
          "the function",
          value.name);
    const Tensor copy = device == home ? value.weight.detach().clone() : value.weight.detach().to(device);
    value.weight = value.weight.requires_grad() ? copy.requires_grad_() : copy;
  }
  for (GraphStep& step : moved->steps) {
    step.operation = step.operation->clone();
    step.operation->attributes().replace_device(home, device);
  }
  return body_->constants ? Graph(std::move(moved)).freeze() : Graph(std::move(moved));
}

}  // namespace wick
