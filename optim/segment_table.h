#pragma once

#include <vector>

#include <wick/core/engine/arena.h>
#include <wick/core/shards.h>
#include <wick/kernels/optimizer/optimizer.h>
#include <wick/kernels/runtime/memory.h>

namespace wick::optim {

/// One of an optimizer's parameters.
struct Slot {
  Tensor parameter;
  int group = 0;
  bool fused = false;    ///< Whether its rule is a built-in one.
  bool counted = false;  ///< Whether its rule needs the number of its updates.
  NamedTensors state;
  Arena::Place place;
  /// Unless it is fused: its weights before a staged update, and its staged gradient.
  NamedTensors staging;
  std::vector<ElementRange> ranges;  ///< The elements that this rank updates.
  bool is_shard = false;  ///< Whether `state` and `staging` have only those, one range after the other.

  /// Calls `visit(range, at)` for each range, with its place in the state.
  template <class Visit>
  void for_ranges(Visit visit) const {
    int64_t at = 0;
    for (const ElementRange range : ranges) {
      visit(range, at);
      at += range.length();
    }
  }

  int64_t own_length() const {
    int64_t length = 0;
    for (const ElementRange range : ranges) length += range.length();
    return length;
  }
};

/// The parameters that a step updates, as the kernels read them on the device.
struct SegmentTable {
  std::vector<bool> active;  ///< By slot.
  bool stages = false;       ///< Whether it has segments for the slots that aren't fused.
  Buffer segments, members;
  int segment_count = 0, member_count = 0;
  bool captured = false;  ///< A graph may read it at any later time.
};

/// The tables of one optimizer: the latest, and all that were captured.
class SegmentTables {
 public:
  /// The table of the slots that aren't frozen and have a gradient.
  const SegmentTable& select(const std::vector<Slot>& slots, bool stages, Device device);

  bool any_captured() const;

 private:
  std::vector<SegmentTable> tables_;
};

}  // namespace wick::optim
