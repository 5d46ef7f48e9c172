#include <algorithm>
#include <unordered_set>
#include <utility>

#include <wick/core/engine/backward.h>
#include <wick/core/engine/mean_log.h>
#include <wick/core/engine/node.h>
#include <wick/core/graph/modes.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/runtime/context.h>

namespace wick::autograd {
namespace {

MeanLog*& open_mean_log() { return context().state<MeanLog*>(); }

const Node* node_behind(const Tensor& tensor) { return TensorImpl::of(tensor).node.get(); }

}  // namespace

MeanLog::MeanLog()
    : follows_(!grad_enabled()),
      first_storage_(Storage::next_number),
      outer_(std::exchange(open_mean_log(), this)) {}

MeanLog::~MeanLog() { open_mean_log() = outer_; }

Tensor MeanLog::note(Tensor mean, MeanCount count) {
  MeanLog* log = open_mean_log();
  if (log == nullptr || thread_modes.in_kernel || thread_modes.traces) return mean;
  if (log->follows_ && !mean.requires_grad()) mean.requires_grad_();
  log->add_known(mean, {{log->counts_.size(), borrow(mean)}}, true);
  log->counts_.push_back(std::move(count));
  return mean;
}

bool MeanLog::follows(const std::vector<Tensor>& inputs) {
  const MeanLog* log = open_mean_log();
  if (log == nullptr || thread_modes.in_kernel || !log->follows_ || log->known_.empty()) return false;
  // Nothing else is recorded, so a node that isn't older than the first mean comes from a mean.
  const uint64_t first = node_behind(log->known_.front().value)->number;
  return std::ranges::any_of(inputs, [first](const Tensor& input) {
    return input.defined() && input.requires_grad() && node_behind(input)->number >= first;
  });
}

bool MeanLog::is_within(const Tensor& tensor) {
  return open_mean_log() != nullptr && storage_of(tensor).number >= open_mean_log()->first_storage_;
}

void MeanLog::add_known(const Tensor& value, Parts parts, bool is_mean) {
  // A handle of its own keeps today's node if the program changes the value in place.
  known_.push_back(
      {with_node(value, TensorImpl::of(value).node), std::move(parts), is_mean, storage_of(value).version});
}

const MeanLog::Known* MeanLog::same_memory_as(const Tensor& values) const {
  const Storage& storage = *TensorImpl::of(values).storage;
  const auto found = std::ranges::find_if(known_, [&](const Known& known) {
    return &storage_of(known.value) == &storage && known.version == storage.version;
  });
  return found == known_.end() ? nullptr : &*found;
}

/// Empty if the way to them is lost, since a backward has freed some other part of the graph.
std::vector<const MeanLog::Known*> MeanLog::known_behind(const Tensor& values) const {
  std::vector<const Known*> reached;
  std::vector nodes{node_behind(values)};
  std::unordered_set<const Node*> seen;
  while (!nodes.empty()) {
    const Node* node = nodes.back();
    nodes.pop_back();
    if (node == nullptr || !seen.insert(node).second) continue;
    const auto known =
        std::ranges::find(known_, node, [](const Known& one) { return node_behind(one.value); });
    if (known != known_.end() && (known->is_mean || node->freed())) {
      reached.push_back(&*known);
    } else if (node->freed()) {
      return {};
    }
    for (const auto& input : node->inputs) nodes.push_back(input.get());
  }
  return reached;
}

MeanLog::Parts MeanLog::split(const Tensor& values) const {
  if (known_.empty()) return {};
  if (const Known* same = same_memory_as(values)) return same->parts;
  if (!values.requires_grad()) return {};
  const std::vector<const Known*> reached = known_behind(values);
  if (reached.empty()) return {};

  PassOptions options{.returns_gradients = true, .retain_graph = true};
  for (const Known* known : reached) options.inputs.push_back(known->value);
  const double each = 1 / static_cast<double>(std::max<int64_t>(values.numel(), 1));
  const std::vector<Tensor> factors =
      run_backward(values, Tensor::full(values.shape(), each, values.options()), options);
  Parts parts;
  for (size_t i = 0; i < reached.size(); ++i) {
    if (!factors[i].defined()) continue;
    for (const auto& [mean, value] : reached[i]->parts) {
      Tensor& part = parts[mean];
      part = part.defined() ? part + factors[i] * value : factors[i] * value;
    }
  }
  return parts;
}

std::vector<MeanLog::Part> MeanLog::parts_of(const Tensor& values) const {
  std::vector<Part> parts;
  for (const auto& [mean, value] : split(values)) parts.push_back({value.view({}), counts_[mean].value()});
  return parts;
}

void MeanLog::remember(const Tensor& loss) {
  if (!known_.empty() && same_memory_as(loss) == nullptr) add_known(loss, split(loss), false);
}

}  // namespace wick::autograd
