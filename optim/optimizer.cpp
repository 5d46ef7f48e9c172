#include <algorithm>
#include <unordered_set>

#include <wick/core/autograd.h>
#include <wick/core/graph/modes.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/optimizer/formulas.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/run.h>
#include <wick/optim/optimizer_state.h>
#include <wick/optim/saved_state.h>

namespace wick::optim {
namespace {

GroupState state_of(const RuleGroup& group) {
  check(group.rule != nullptr, "Optimizer: a group has no rule");
  const auto* fused = dynamic_cast<const FusedRule*>(group.rule.get());
  GroupState state{group.rule, fused != nullptr ? fused->kind : UpdateKind::stage,
                   fused != nullptr ? fused->settings : UpdateSettings{}};
  state.settings.lr = group.options.lr;
  state.settings.momentum = group.options.momentum;
  state.check_settings(state.settings);
  return state;
}

NamedTensors checked_initial_state(const UpdateRule& rule, const Tensor& parameter) {
  NamedTensors state = rule.initial_state(parameter.detach());
  for (const auto& [name, tensor] : state) {
    check(tensor.defined() && tensor.dtype() == DType::float32,
          "{}: the state \"{}\" must be a float32 tensor", rule.name(), name);
    check(name != "step" && std::ranges::count(state, name, &NamedTensor::name) == 1,
          "{}: the state's names must differ from each other and from \"step\", but one is \"{}\"",
          rule.name(), name);
  }
  return state;
}

std::string group_key(int group, std::string_view option) {
  return fmt::format("param_groups.{}.{}", group, option);
}

}  // namespace

Optimizer::Optimizer(const std::vector<RuleGroup>& groups) : state_(std::make_unique<State>()) {
  check(!groups.empty(), "Optimizer: there are no parameters to optimize");
  const NoGrad no_grad;
  State& state = *state_;
  std::unordered_set<const TensorImpl*> seen;
  for (const RuleGroup& group : groups) {
    const UpdateKind kind = state.groups.emplace_back(state_of(group)).kind;
    for (const Tensor& parameter : group.parameters) {
      check(seen.insert(&TensorImpl::of(parameter)).second, "{}: parameter {}, of shape {}, is listed twice",
            state.name(), state.slots.size(), parameter.shape());
      state.slots.push_back({.parameter = parameter,
                             .group = static_cast<int>(state.groups.size()) - 1,
                             .fused = kind != UpdateKind::stage,
                             .counted = kind == UpdateKind::stage || kernels::is_adam(kind),
                             .state = checked_initial_state(*group.rule, parameter),
                             .ranges = {{0, parameter.numel()}}});
    }
  }
  check(!state.slots.empty(), "{}: there are no parameters to optimize", state.name());
  const Device device = state.slots.front().parameter.device();
  state.counts = Tensor::zeros({std::ssize(state.slots)}, {.dtype = DType::int64, .device = device});
  state.norm = Tensor::zeros({}, {.device = device});
  state.max_norm = Tensor::zeros({}, {.device = device});
  state.is_deferred = DeferredState::is_active();
  state.follow_parameters();
}

Optimizer::~Optimizer() = default;
Optimizer::Optimizer(Optimizer&&) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&&) noexcept = default;

void Optimizer::zero_grad() const {
  for (const Slot& slot : state_->slots) slot.parameter.zero_grad();
}

void Optimizer::step() { step({}, state_->slots.front().parameter.device()); }

void Optimizer::step(const kernels::LossScaling& scaling, Device scale_device) {
  const NoGrad no_grad;
  State& state = *state_;
  state.check_gradients_owners();
  state.make_deferred_state();
  state.follow_parameters();
  const Device device = state.device();
  check(scale_device == device, "GradScaler: the scale is on {}, but the optimizer's parameters are on {}",
        scale_device, device);
  const bool deciding = state.clipping || scaling.scale != nullptr;
  const bool has_own_rules = !std::ranges::all_of(state.slots, &Slot::fused);
  const bool stages = deciding && has_own_rules;
  if (stages && !state.staging.defined() && !context().capturing()) state.make_staging();
  const SegmentTable& table = state.tables.select(state.slots, stages, device);
  const auto* segments = table.segments.data<kernels::Segment>();
  const auto* groups = state.device_groups.data<kernels::UpdateGroup>();

  const bool counting = table.member_count > 0;
  const Buffer decision(deciding ? sizeof(kernels::Decision) : 0, device);
  const Buffer corrections(counting ? state.slots.size() * sizeof(kernels::Correction) : 0, device);
  const Tensor squares = deciding && state.shards ? state.gather_squares(table) : Tensor();
  const int ranks = squares.defined() ? static_cast<int>(squares.numel()) : 0;
  if (deciding || counting) {
    kernels::run(device,
                 kernels::PrepareUpdate{.segments = segments,
                                        .segment_count = ranks > 0 ? 0 : table.segment_count,
                                        .max_norm = state.max_norm.data<float>(),
                                        .scaling = scaling,
                                        .norm = state.norm.data<float>(),
                                        .decision = decision.data<kernels::Decision>(),
                                        .ranks_squares = ranks > 0 ? address_of<double>(squares) : nullptr,
                                        .ranks = ranks,
                                        .members = table.members.data<kernels::Member>(),
                                        .member_count = table.member_count,
                                        .groups = groups,
                                        .counts = state.counts.data<int64_t>(),
                                        .corrections = corrections.data<kernels::Correction>()});
  }
  for (size_t index = 0; index < state.slots.size(); ++index) {
    if (table.active[index]) state.slots[index].parameter.mark_changed();
  }
  const auto unmoved = state.copy_in_unmoved(table);
  const kernels::Update update{.segments = segments,
                               .segment_count = table.segment_count,
                               .groups = groups,
                               .corrections = corrections.data<kernels::Correction>(),
                               .decision = decision.data<kernels::Decision>()};
  kernels::run(device, update);
  if (has_own_rules)
    scaling.scale != nullptr ? state.run_own_rules_unless_skipped(table, update) : state.run_own_rules(table);
  if (state.shards) state.gather_weights(table);
  State::copy_out(unmoved);
}

void Optimizer::set_max_grad_norm(double max_norm) {
  state_->check_not_capturing();
  check(max_norm >= 0, "{}: the largest gradient norm must be at least 0, but is {}", state_->name(),
        max_norm);
  state_->max_norm.fill_(max_norm);
  if (state_->clipping != (max_norm > 0)) ++unrecorded_changes;
  state_->clipping = max_norm > 0;
}

Tensor Optimizer::grad_norm() const { return state_->norm; }

std::vector<Tensor> Optimizer::parameters() const { return state_->parameters(); }

int Optimizer::groups() const { return static_cast<int>(state_->groups.size()); }
double Optimizer::lr(int group) const { return state_->group_at(group).settings.lr; }
double Optimizer::momentum(int group) const { return state_->group_at(group).settings.momentum; }
void Optimizer::set_lr(double lr, int group) { state_->change(group, &UpdateSettings::lr, lr); }

void Optimizer::set_momentum(double momentum, int group) {
  state_->change(group, &UpdateSettings::momentum, momentum);
}

NamedTensors Optimizer::state_dict() const {
  check(!is_sharded(),
        "{}: its state is sharded; call gather_state_dict() on all ranks instead of state_dict()",
        state_->name());
  state_->make_deferred_state();
  return state_->dict([](const Slot& /*slot*/, const Tensor& own) { return own.detach(); });
}

NamedTensors Optimizer::State::dict(const std::function<Tensor(const Slot&, const Tensor&)>& whole) const {
  NamedTensors dict;
  for (int index = 0; index < std::ssize(slots); ++index) {
    const Slot& slot = slots[index];
    for (const auto& [name, tensor] : slot.state)
      dict.push_back({state_key(index, name), whole(slot, tensor)});
    if (slot.counted) dict.push_back({state_key(index, "step"), counts[index]});
  }
  for (int group = 0; group < std::ssize(groups); ++group) {
    const auto& [rule, kind, settings] = groups[group];
    for (const auto& [name, member] : settings_of(kind))
      dict.push_back({group_key(group, name), pack_double(settings.*member)});
    if (kind == UpdateKind::sgd)
      dict.push_back({group_key(group, "nesterov"), pack_count(settings.nesterov ? 1 : 0)});
    for (const auto& [name, value] : rule->fixed_options())
      dict.push_back({group_key(group, name), pack_double(value)});
  }
  return dict;
}

void Optimizer::load_state_dict(const NamedTensors& saved) {
  state_->make_deferred_state();
  // Only the shapes and dtypes of these count, and a shard's whole state has its parameter's.
  const NamedTensors own = state_->dict(
      [](const Slot& slot, const Tensor& tensor) { return slot.is_shard ? slot.parameter : tensor; });
  // Every file has each group's rate and momentum, which tell the rules apart. It may lack the other options.
  NamedTensors optional = own;
  for (int group = 0; group < groups(); ++group) {
    const std::vector<NamedSetting> names = settings_of(state_->groups[group].kind);
    std::erase_if(optional, [&](const NamedTensor& entry) {
      return entry.name == group_key(group, names[0].name) || entry.name == group_key(group, names[1].name);
    });
  }
  const NamedTensors state = completed(saved, optional, "param_groups.");
  check_state(state_->name(), own, state);
  std::vector<GroupState> loaded = state_->groups;
  for (int group = 0; group < groups(); ++group) {
    auto& [rule, kind, settings] = loaded[group];
    for (const auto& [name, member] : settings_of(kind))
      settings.*member = read_double(state, group_key(group, name));
    if (kind == UpdateKind::sgd) settings.nesterov = read_count(state, group_key(group, "nesterov")) != 0;
    for (const auto& [name, value] : rule->fixed_options()) {
      const double stored = read_double(state, group_key(group, name));
      check(stored == value, "{}: the saved {} is {}, but this optimizer was made with {}", rule->name(),
            name, stored, value);
    }
    loaded[group].check_settings(settings);
  }
  state_->load_tensors(state);
  state_->groups = loaded;
  for (int group = 0; group < groups(); ++group) state_->store(group);
}

std::string Optimizer::describe() const {
  std::string text;
  std::string open_rule;
  for (const auto& [rule, kind, settings] : state_->groups) {
    const std::string name = rule->name();
    text += text.empty() ? name + "(" : name == open_rule ? "; " : "), " + name + "(";
    text += describe_settings(kind, settings);
    open_rule = name;
  }
  return text + ")";
}

}  // namespace wick::optim
