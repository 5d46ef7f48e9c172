#include <algorithm>
#include <ranges>
#include <unordered_set>

#include <wick/data/onnx/loading/analysis.h>

namespace wick::onnx {
namespace {

using Marks = std::vector<bool>;

/// Visits the steps of a block and of those inside it, each after the steps whose results it reads.
void for_each_step(Block& block, const std::function<void(Step&)>& visit) {
  for (Step& step : block.steps) {
    for (Block& inner : step.blocks) for_each_step(inner, visit);
    visit(step);
  }
}

/// The values that some step takes as an input of one of these roles.
Marks used_as(Program& program, std::string_view roles) {
  Marks marks(program.values.size());
  for_each_step(program.main, [&](const Step& step) {
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (step.inputs[i] >= 0 && roles.find(step.op->role(i)) != std::string_view::npos)
        marks[step.inputs[i]] = true;
    }
  });
  return marks;
}

/// The inputs on whose elements a step's results depend.
std::vector<int> sources_of(const Step& step) {
  std::vector<int> sources;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (step.inputs[i] >= 0 && step.op->role(i) != 'n') sources.push_back(step.inputs[i]);
  }
  return sources;
}

bool any_marked(const Marks& marks, const std::vector<int>& values) {
  return std::ranges::any_of(values, [&](int value) { return value >= 0 && marks[value]; });
}

void mark(Marks& marks, const std::vector<int>& values) {
  for (const int value : values) {
    if (value >= 0) marks[value] = true;
  }
}

/// Adds all that follows from the known values. What grows does only if it is wanted on the host.
void spread_knowledge(Program& program, Marks& is_known, const Marks& is_wanted) {
  // A loop's body gets the trip's number and the condition from the host.
  for_each_step(program.main, [&](const Step& step) {
    if (step.op->name == "Loop" && !step.blocks.empty() && step.blocks[0].inputs.size() >= 2)
      mark(is_known, {step.blocks[0].inputs[0], step.blocks[0].inputs[1]});
  });
  for_each_step(program.main, [&](Step& step) {
    const bool may_be = step.op->kind == Operator::grows ? any_marked(is_wanted, step.outputs)
                                                         : step.op->kind == Operator::plain;
    step.is_known = may_be && step.blocks.empty() &&
                    std::ranges::all_of(sources_of(step), [&](int value) { return is_known[value]; });
    if (step.is_known) mark(is_known, step.outputs);
  });
}

/// The values that the host reads, and those from which it can compute them without the graph's inputs.
Marks wanted_on_host(Program& program) {
  Marks could_be_known;
  for (const Argument& value : program.values) could_be_known.push_back(value.tensor.defined());
  spread_knowledge(program, could_be_known, Marks(could_be_known.size(), true));
  Marks is_wanted = used_as(program, "h");
  std::vector<const Step*> steps;
  for_each_step(program.main, [&](const Step& step) { steps.push_back(&step); });
  for (const Step* step : std::views::reverse(steps)) {
    if (step->is_known && any_marked(is_wanted, step->outputs)) mark(is_wanted, sources_of(*step));
  }
  return is_wanted;
}

/// The values that are a layer's weight or bias for sure.
Marks weights_of_layers(Program& program) {
  Marks is_weight = used_as(program, "wf");
  Marks is_product(is_weight.size());
  for_each_step(program.main, [&](const Step& step) {
    if (step.op->name == "MatMul") mark(is_product, step.outputs);
    if (step.op->name == "Add" && any_marked(is_product, step.inputs)) mark(is_weight, step.inputs);
  });
  return is_weight;
}

void put_channels_last(Tensor& filters) {
  std::vector<int> order = every_axis(filters.dim());
  std::vector<int> back = order;
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  std::rotate(back.begin() + 1, back.end() - 1, back.end());
  filters = filters.dim() == 4 ? filters.contiguous(Layout::channels_last)
                               : filters.permute(order).contiguous().permute(back);
}

void arrange_filters(Program& program, int least_dims, int most_dims) {
  const Marks is_filter = used_as(program, "f");
  for (size_t number = 0; number < is_filter.size(); ++number) {
    Tensor& tensor = program.values[number].tensor;
    if (is_filter[number] && tensor.defined() && tensor.dim() >= least_dims && tensor.dim() <= most_dims)
      put_channels_last(tensor);
  }
}

}  // namespace

void find_known_and_trained(Program& program, size_t initializers) {
  arrange_filters(program, 4, 4);
  const Marks is_wanted = wanted_on_host(program);
  const Marks is_weight = weights_of_layers(program);
  const Marks is_statistic = used_as(program, "s");
  Marks is_known(program.values.size());
  for (size_t number = 0; number < is_known.size(); ++number) {
    const Tensor& tensor = program.values[number].tensor;
    if (!tensor.defined()) continue;
    // Some exporters make initializers of all constants. Single numbers and masks give themselves away.
    const bool is_trained = number < initializers && is_floating(tensor.dtype()) && tensor.dim() > 0 &&
                            !is_wanted[number] && !is_statistic[number] &&
                            (is_weight[number] || (tensor.numel() > 1 && tensor.amin().item() > -1e30));
    if (is_trained) tensor.requires_grad_();
    is_known[number] = !is_trained && (is_wanted[number] || tensor.numel() == 1);
  }
  spread_knowledge(program, is_known, is_wanted);
  for (size_t number = 0; number < is_known.size(); ++number)
    program.values[number].is_known = is_known[number];
}

void arrange_all_filters(Program& program) { arrange_filters(program, 3, 5); }

void plan_releases(Block& block) {
  std::unordered_set<int> own(block.inputs.begin(), block.inputs.end());
  for (const Step& step : block.steps) own.insert(step.outputs.begin(), step.outputs.end());
  own.erase(-1);
  std::unordered_set<int> is_read_later;
  const auto note_read = [&](int value, std::vector<int>& released) {
    if (own.contains(value) && is_read_later.insert(value).second) released.push_back(value);
  };
  for (const int output : block.outputs) note_read(output, block.released);
  std::vector<Step> kept;
  for (Step& step : std::views::reverse(block.steps)) {
    if (std::ranges::none_of(step.outputs, [&](int output) { return is_read_later.contains(output); }))
      continue;
    std::ranges::for_each(step.blocks, plan_releases);
    for (const int output : step.outputs) note_read(output, step.released);
    for_each_read(step, [&](int value) { note_read(value, step.released); });
    kept.push_back(std::move(step));
  }
  block.steps.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

}  // namespace wick::onnx
