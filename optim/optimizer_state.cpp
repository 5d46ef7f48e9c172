#include <utility>

#include <wick/core/autocast.h>
#include <wick/core/autograd.h>
#include <wick/core/formula.h>
#include <wick/core/tensor_impl.h>
#include <wick/core/upload.h>
#include <wick/kernels/optimizer/formulas.h>
#include <wick/kernels/runtime/run.h>
#include <wick/optim/optimizer_state.h>

namespace wick::optim {
namespace {

/// Copies one list of tensors of the fused slots, or of the others, into a new flat buffer, which it returns.
/// A tensor of its parameter's shape gets that parameter's layout, as the kernels need.
Tensor flatten(std::vector<Slot>& slots, bool fused, NamedTensors Slot::* list, Device device) {
  int64_t total = 0;
  for (const Slot& slot : slots) {
    for (const auto& [name, tensor] : slot.*list)
      total += slot.fused == fused ? round_up(tensor.numel(), Arena::kAlignment) : 0;
  }
  Tensor flat = Tensor::zeros({total}, {.device = device});
  for (Slot& slot : slots) {
    if (slot.fused != fused) continue;
    const Layout own_layout = Arena::values_of(slot.parameter).options().layout;
    for (auto& [name, tensor] : slot.*list) {
      total -= round_up(tensor.numel(), Arena::kAlignment);
      const Layout layout = tensor.shape() == slot.parameter.shape() ? own_layout : Layout::contiguous;
      tensor = Tensor::wrap(flat.data<float>() + total, tensor.shape(), {.device = device, .layout = layout},
                            TensorImpl::shared(flat))
                   .copy_(tensor.detach());
    }
  }
  return flat;
}

/// A shard's update, as one for each of its ranges.
void add_ranges(std::vector<Update>& updates, const Slot& slot, const Update& whole, bool is_staged) {
  slot.for_ranges([&](ElementRange range, int64_t at) {
    const auto of_parameter = [&](const Tensor& all) {
      return in_memory_order(all).slice(0, range.begin, range.end);
    };
    const auto of_state = [&](const Tensor& own) { return own.slice(0, at, at + range.length()); };
    Update& part = updates.emplace_back(whole);
    part.parameter = of_parameter(whole.parameter);
    part.gradient = is_staged ? of_state(whole.gradient) : of_parameter(whole.gradient);
    for (auto& [name, tensor] : part.state) tensor = of_state(tensor);
  });
}

}  // namespace

Tensor in_memory_order(const Tensor& dense) {
  return (dense.is_contiguous() ? dense : dense.permute({0, 2, 3, 1})).view({dense.numel()});
}

void Optimizer::State::store(int group) const {
  const kernels::UpdateGroup values = kernels::make_group(groups[group].kind, groups[group].settings);
  upload(device_groups.data<kernels::UpdateGroup>() + group, device(), &values, 1);
}

void Optimizer::State::change(int group, double UpdateSettings::* option, double value) {
  check_not_capturing();
  UpdateSettings changed = group_at(group).settings;
  if (changed.*option == value) return;
  changed.*option = value;
  groups[group].check_settings(changed);
  groups[group].settings = changed;
  store(group);
}

void Optimizer::State::follow_parameters() {
  const auto is_in_place = [](const Slot& slot) {
    return slot.place.arena && Arena::place_of(slot.parameter) == slot.place;
  };
  if (std::ranges::all_of(slots, is_in_place)) return;
  Arena::pack(parameters());
  place_state();
}

void Optimizer::State::make_deferred_state() {
  if (!is_deferred) return;
  check(!context().capturing(), "{}: its deferred state can't be made inside a captured step", name());
  const NoGrad no_grad;
  follow_parameters();
  is_deferred = false;
  place_state();
}

void Optimizer::State::place_state() {
  const Device there = slots.front().parameter.device();
  if (!is_deferred) flatten(slots, true, &Slot::state, there);
  own_state = flatten(slots, false, &Slot::state, there);
  for (const Tensor& numbers : {counts, norm, max_norm}) numbers.move_(there);
  const auto bytes = static_cast<int64_t>(groups.size() * sizeof(kernels::UpdateGroup));
  device_groups = Tensor::empty({bytes}, {DType::uint8, there});
  for (int group = 0; group < std::ssize(groups); ++group) store(group);
  for (Slot& slot : slots) slot.place = Arena::place_of(slot.parameter);
  staging = {};
  tables = {};
}

void Optimizer::State::make_staging() {
  for (Slot& slot : slots) {
    if (slot.fused) continue;
    const Tensor like =
        slot.is_shard ? Tensor::zeros({slot.own_length()}, {.device = device()}) : slot.parameter;
    slot.staging = {{"weights", like}, {"gradient", like}};
  }
  staging = flatten(slots, false, &Slot::staging, device());
}

std::vector<Optimizer::State::Unmoved> Optimizer::State::copy_in_unmoved(const SegmentTable& table) const {
  std::vector<Unmoved> unmoved;
  for (size_t index = 0; index < slots.size(); ++index) {
    const Tensor& parameter = slots[index].parameter;
    if (!table.active[index] || address_of(parameter) == slots[index].place.values()) continue;
    unmoved.push_back({parameter, Arena::values_of(parameter).copy_(parameter), parameter.clone()});
  }
  return unmoved;
}

void Optimizer::State::copy_out(const std::vector<Unmoved>& unmoved) {
  static const Formula merge("step", [](const Element& now, const Element& before, const Element& updated) {
    return where(now == before, updated, now + (updated - before));
  });
  for (const auto& [parameter, slice, before] : unmoved)
    merge.assign_({parameter}, {parameter, before, slice});
}

void Optimizer::State::run_own_rules(const SegmentTable& table) const {
  const Autocast no_autocast(DType::float32);
  std::vector<std::vector<Update>> updates(groups.size());
  for (int index = 0; index < std::ssize(slots); ++index) {
    const Slot& slot = slots[index];
    if (slot.fused || !table.active[index]) continue;
    kernels::Coefficients& rates = device_groups.data<kernels::UpdateGroup>()[slot.group].coefficients;
    const auto scalar = [&](float* address) {
      return Tensor::wrap(address, {}, {.device = device()}, TensorImpl::shared(device_groups));
    };
    Update update{.parameter = Arena::values_of(slot.parameter),
                  .gradient = table.stages ? slot.staging.back().tensor : slot.parameter.grad(),
                  .state = slot.state,
                  .lr = scalar(&rates.lr),
                  .momentum = scalar(&rates.momentum),
                  .step = counts[index]};
    if (slot.is_shard) {
      add_ranges(updates[slot.group], slot, update, table.stages);
    } else {
      updates[slot.group].push_back(std::move(update));
    }
  }
  for (size_t group = 0; group < groups.size(); ++group) {
    if (!updates[group].empty()) groups[group].rule->update_all(updates[group]);
  }
}

void Optimizer::State::run_own_rules_unless_skipped(const SegmentTable& table, kernels::Update staged) const {
  static const Formula choose("undo", [](const Element& skip, const Element& old, const Element& updated) {
    return where(skip, old, updated);
  });
  const Tensor saved = own_state.clone();
  run_own_rules(table);
  const Tensor skip = Tensor::wrap(const_cast<bool*>(&staged.decision->skip), {}, {DType::uint8, device()});
  choose.assign_({own_state}, {skip, saved, own_state});
  staged.restore = true;
  kernels::run(device(), staged);
}

}  // namespace wick::optim
