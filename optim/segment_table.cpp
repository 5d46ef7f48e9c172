#include <algorithm>

#include <wick/core/upload.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/host_device.h>
#include <wick/optim/segment_table.h>

namespace wick::optim {
namespace {

using kernels::Member;
using kernels::Segment;

// A parameter's last segment runs on into the zeros that follow it in the arena.
static_assert(Arena::kAlignment % Segment::kGranule == 0);

template <class T>
Buffer on_device(const std::vector<T>& values, Device device) {
  Buffer buffer(values.size() * sizeof(T), device);
  upload(buffer.data<T>(), device, values.data(), values.size());
  return buffer;
}

SegmentTable make_table(const std::vector<Slot>& slots, const std::vector<bool>& active, bool stages,
                        Device device) {
  std::vector<Member> members;
  std::vector<Segment> segments;
  // Memory has the parameters in reverse, so each of the CPU's threads walks one stream in each buffer.
  for (size_t index = slots.size(); index-- > 0;) {
    if (!active[index]) continue;
    const Slot& slot = slots[index];
    const Member member{static_cast<int32_t>(index), slot.group};
    if (slot.counted) members.push_back(member);
    if (!slot.fused && !stages) continue;
    const NamedTensors& buffers = slot.fused ? slot.state : slot.staging;
    slot.for_ranges([&](ElementRange range, int64_t at) {
      const int64_t length = round_up(range.length(), Segment::kGranule);
      for (int64_t start = 0; start < length; start += Segment::kMaxLength) {
        segments.push_back({slot.place.values() + range.begin + start,
                            slot.place.gradients() + range.begin + start,
                            buffers.front().tensor.data<float>() + at + start,
                            buffers.back().tensor.data<float>() + at + start,
                            std::min<int64_t>(length - start, Segment::kMaxLength), member});
      }
    });
  }
  return {.active = active,
          .stages = stages,
          .segments = on_device(segments, device),
          .members = on_device(members, device),
          .segment_count = static_cast<int>(segments.size()),
          .member_count = static_cast<int>(members.size())};
}

}  // namespace

const SegmentTable& SegmentTables::select(const std::vector<Slot>& slots, bool stages, Device device) {
  std::vector<bool> active;
  active.reserve(slots.size());
  for (const Slot& slot : slots) active.push_back(slot.parameter.grad().defined());

  const bool capturing = context().capturing();
  for (SegmentTable& table : tables_) {
    if (table.active != active || table.stages != stages) continue;
    table.captured |= capturing;
    return table;
  }
  check(!capturing, "an optimizer's step can be captured only after an eager one on the same parameters");
  std::erase_if(tables_, [](const SegmentTable& table) { return !table.captured; });
  return tables_.emplace_back(make_table(slots, active, stages, device));
}

bool SegmentTables::any_captured() const { return std::ranges::any_of(tables_, &SegmentTable::captured); }

}  // namespace wick::optim
