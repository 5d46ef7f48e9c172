// What an Optimizer holds, and how that follows its parameters from one arena or device to the next.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/optim/optimizer.h>
#include <wick/optim/rules.h>
#include <wick/optim/segment_table.h>

namespace wick::optim {

using kernels::UpdateKind;
using kernels::UpdateSettings;

/// A group's rule, and its options as they are now.
struct GroupState {
  std::shared_ptr<UpdateRule> rule;
  UpdateKind kind;
  UpdateSettings settings;

  void check_settings(const UpdateSettings& given) const { optim::check_settings(rule->name(), kind, given); }
};

inline std::string state_key(int parameter, std::string_view name) {
  return fmt::format("state.{}.{}", parameter, name);
}

/// A view of a dense tensor's memory as a vector.
Tensor in_memory_order(const Tensor& dense);

struct Optimizer::State {
  std::vector<GroupState> groups;
  std::vector<Slot> slots;
  bool clipping = false;
  SegmentTables tables;
  bool is_deferred = false;  ///< Whether the built-in rules' state has no memory yet.
  bool is_sharded = false;
  std::shared_ptr<Shards> shards;  ///< Null unless it is sharded over several ranks.

  // On the parameters' device.
  Tensor counts, norm, max_norm;
  Tensor device_groups;  ///< The bytes of a kernels::UpdateGroup for each group.
  Tensor own_state;      ///< All the state of the rules that aren't built in.
  Tensor staging;        ///< Made when such a rule first steps with clipping or a loss scale.

  std::string name() const { return groups.front().rule->name(); }
  Device device() const { return counts.device(); }

  const GroupState& group_at(int group) const {
    check(group >= 0 && group < std::ssize(groups), "{}: there is no group {} among {}", name(), group,
          groups.size());
    return groups[group];
  }

  void check_not_capturing() const {
    check(!context().capturing(),
          "{}: settings can't change inside a captured step; change them between replays", name());
  }

  void store(int group) const;

  void change(int group, double UpdateSettings::* option, double value);

  std::vector<Tensor> parameters() const {
    std::vector<Tensor> all(slots.size());
    std::ranges::transform(slots, all.begin(), &Slot::parameter);
    return all;
  }

  /// Packs the parameters, and brings all state to their device: at the start, and whenever they have moved.
  void follow_parameters();

  /// Copies all state into new buffers beside the packed parameters.
  void place_state();
  void make_deferred_state();

  void make_staging();

  /// The state dict, with `whole(slot, tensor)` for each tensor of a slot's state.
  NamedTensors dict(const std::function<Tensor(const Slot&, const Tensor&)>& whole) const;
  /// Takes this rank's share of each slot's state and count, from a state dict that has been checked.
  void load_tensors(const NamedTensors& saved) const;

  /// Throws unless backward leaves each gradient's mean on the ranks where a step reads it.
  void check_gradients_owners() const;
  /// These two are a sharded step's collectives. The first gives each rank's sum of squares, as doubles.
  Tensor gather_squares(const SegmentTable& table) const;
  void gather_weights(const SegmentTable& table) const;

  /// A parameter that couldn't move into the arena, its slice there, and its values before the update.
  struct Unmoved {
    Tensor parameter, slice, before;
  };

  std::vector<Unmoved> copy_in_unmoved(const SegmentTable& table) const;

  /// Another parameter may share the memory, and then both updates count.
  static void copy_out(const std::vector<Unmoved>& unmoved);

  /// Calls the rules that aren't built in.
  void run_own_rules(const SegmentTable& table) const;

  /// The same, and undoes their work if the device has decided to skip the step. The host never learns which.
  void run_own_rules_unless_skipped(const SegmentTable& table, kernels::Update staged) const;
};

}  // namespace wick::optim
