// How an Optimizer divides its state among ranks, and joins it again.

#include <string_view>
#include <unordered_map>
#include <vector>

#include <wick/core/autograd.h>
#include <wick/core/engine/node.h>
#include <wick/core/graph/modes.h>
#include <wick/core/split_step.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/runtime/run.h>
#include <wick/optim/optimizer_state.h>
#include <wick/optim/saved_state.h>

namespace wick::optim {
namespace {

static_assert(Shards::kGranule % kernels::Segment::kGranule == 0);

/// A slot's own elements of a whole state.
Tensor own_elements(const Slot& slot, const Tensor& whole) {
  const Layout layout = Arena::values_of(slot.parameter).options().layout;
  const Tensor flat = in_memory_order(whole.contiguous(layout));
  const Tensor own = Tensor::empty({slot.own_length()}, {.device = whole.device()});
  slot.for_ranges([&](ElementRange range, int64_t at) {
    own.slice(0, at, at + range.length()).copy_(flat.slice(0, range.begin, range.end));
  });
  return own;
}

/// Adding this changes no number, not even the sign of a zero. So a sum over ranks can join their parts.
Tensor neutral_like(const Tensor& parameter) {
  return Tensor::full(parameter.shape(), -0.0, Arena::values_of(parameter).options());
}

}  // namespace

DeferredState::DeferredState(bool active) : previous_(is_active()) { is_active() = previous_ || active; }
DeferredState::~DeferredState() { is_active() = previous_; }

bool& DeferredState::is_active() {
  thread_local bool active = false;
  return active;
}

void Optimizer::check_can_shard() const {
  for (const Slot& slot : state_->slots) {
    const UpdateRule& rule = *state_->groups[slot.group].rule;
    check(
        rule.is_elementwise(),
        "{}: its state can't be sharded, since its rule isn't element-wise; give its parameters an optimizer "
        "that isn't sharded. A rule of your own that is element-wise says so with is_elementwise()",
        rule.name());
    for (const auto& [name, tensor] : slot.state) {
      check(slot.is_shard || tensor.shape() == slot.parameter.shape(),
            "{}: its state can't be sharded, since \"{}\" is {} for a parameter of shape {}", rule.name(),
            name, tensor.shape(), slot.parameter.shape());
    }
  }
}

void Optimizer::shard(GradientAverager& replicas) {
  const NoGrad no_grad;
  State& state = *state_;
  state.check_not_capturing();
  check(!state.is_sharded, "{}: it is sharded already", state.name());
  check(!state.tables.any_captured(), "{}: a step has been captured, so it is too late to shard",
        state.name());
  check_can_shard();
  state.follow_parameters();
  state.shards = replicas.divide(state.parameters());
  state.is_sharded = true;
  if (!state.shards) return state.make_deferred_state();

  for (Slot& slot : state.slots) {
    slot.ranges = state.shards->own_ranges(slot.parameter);
    slot.is_shard = true;
    for (auto& [name, tensor] : slot.state) {
      if (!slot.fused) {  // It may have been made from weights that rank 0's have since replaced.
        const Tensor first = neutral_like(slot.parameter);
        if (state.shards->rank() == 0) first.copy_(tensor);
        state.shards->ranks().all_reduce_sum(first);
        tensor = first;
      }
      const bool has_no_memory = slot.fused && state.is_deferred;
      tensor = has_no_memory ? Tensor::zeros({}, {.device = state.device()}).expand({slot.own_length()})
                             : own_elements(slot, tensor);
    }
  }
  state.is_deferred = false;
  state.place_state();
  ++unrecorded_changes;
}

bool Optimizer::is_sharded() const { return state_->is_sharded; }

NamedTensors Optimizer::gather_state_dict() const {
  const NoGrad no_grad;
  State& state = *state_;
  state.make_deferred_state();
  const bool keeps = !state.shards || state.shards->rank() == 0;
  NamedTensors dict = state.dict([&](const Slot& slot, const Tensor& own) {
    if (!state.shards) return own.detach();
    const Tensor whole = neutral_like(slot.parameter);
    slot.for_ranges([&](ElementRange range, int64_t at) {
      in_memory_order(whole).slice(0, range.begin, range.end).copy_(own.slice(0, at, at + range.length()));
    });
    state.shards->ranks().all_reduce_sum(whole);
    return keeps ? whole.to(Device::cpu) : Tensor();
  });
  if (!keeps) return {};
  for (auto& [name, tensor] : dict) {
    const bool is_copy = state.shards && tensor.dtype() == DType::float32;
    if (!is_copy) tensor = Tensor::empty(tensor.shape(), {.dtype = tensor.dtype()}).copy_(tensor);
  }
  return dict;
}

void Optimizer::State::load_tensors(const NamedTensors& saved) const {
  const NoGrad no_grad;
  const std::unordered_map<std::string_view, Tensor> sources = by_name(saved);
  for (int index = 0; index < std::ssize(slots); ++index) {
    const Slot& slot = slots[index];
    for (const auto& [name, tensor] : slot.state) {
      const Tensor& whole = sources.at(state_key(index, name));
      tensor.copy_(slot.is_shard ? own_elements(slot, whole) : whole);
    }
    if (slot.counted) counts[index].copy_(sources.at(state_key(index, "step")));
  }
}

void Optimizer::State::check_gradients_owners() const {
  for (const Slot& slot : slots) {
    const auto replicas = autograd::leaf_of("step", slot.parameter).replicas.lock();
    const Shards* dividing = replicas ? replicas->shards.get() : nullptr;
    if (dividing != nullptr && !dividing->divides(slot.parameter)) dividing = nullptr;
    if (dividing == shards.get()) continue;
    check(!shards,
          "{}: the DistributedDataParallel that it was sharded with no longer averages its gradients; make a "
          "new "
          "optimizer, and load this one's gather_state_dict() into it",
          name());
    fail(
        "{}: its parameter of shape {} also belongs to a sharded optimizer, so this rank has only a part of "
        "its gradient",
        name(), slot.parameter.shape());
  }
}

Tensor Optimizer::State::gather_squares(const SegmentTable& table) const {
  // No dtype holds a double, so they travel as the bits of integers.
  const Tensor own = Tensor::empty({1}, {DType::int64, device()});
  Tensor all = Tensor::empty({shards->ranks().size()}, own.options());
  kernels::run(device(), kernels::PrepareUpdate{.segments = table.segments.data<kernels::Segment>(),
                                                .segment_count = table.segment_count,
                                                .own_squares = address_of<double>(own)});
  shards->ranks().all_gather(own, all, "the gradients' norm");
  return all;
}

void Optimizer::State::gather_weights(const SegmentTable& table) const {
  std::vector<Tensor> updated;
  for (size_t index = 0; index < slots.size(); ++index) {
    if (table.active[index]) updated.push_back(slots[index].parameter);
  }
  shards->gather_values(updated);
}

}  // namespace wick::optim
