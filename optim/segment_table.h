#pragma once

#include <vector>

#include <wick/core/tensor.h>
#include <wick/kernels/optimizer/optimizer.h>
#include <wick/kernels/runtime/memory.h>

namespace wick::optim {

/// One of an optimizer's parameters.
struct Slot {
  Tensor parameter;
  int group = 0;
  int64_t offset = 0;  ///< In the arena.
};

/// The parameters that a step updates, as the kernels read them on the device.
struct SegmentTable {
  std::vector<bool> active;  ///< By slot.
  Buffer segments, members;
  int segment_count = 0, member_count = 0;
  bool captured = false;  ///< A graph may read it at any later time.
};

/// The tables of one optimizer: the latest, and all that were captured.
class SegmentTables {
 public:
  /// The table of the slots that aren't frozen and have a gradient.
  const SegmentTable& select(const std::vector<Slot>& slots, Device device);

 private:
  std::vector<SegmentTable> tables_;
};

}  // namespace wick::optim
