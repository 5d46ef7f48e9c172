// A gather works on a run of elements in one row. Where the whole run has one index, as the channels of
// a pixel or of an embedding do, that index is looked up once.
#pragma once

#include <wick/kernels/gather/gather.h>
#include <wick/kernels/runtime/element.h>

namespace wick::kernels {

WICK_HOST_DEVICE bool is_in_range(int64_t index, int64_t size, FaultWord* fault) {
  if (static_cast<uint64_t>(index) < static_cast<uint64_t>(size)) return true;
  *fault = make_fault(Fault::bad_index, index, size);
  return false;
}

/// `offset(operand)` is where an operand has the run's first element.
template <class T, class Offset>
WICK_HOST_DEVICE void gather_run(const Gather& op, Offset offset, int length) {
  const auto step = [&](int operand) { return op.indexer.strides[operand][0]; };
  const int64_t* index = op.index + offset(Gather::kIndex);
  const T* source = static_cast<const T*>(op.source) + offset(Gather::kSource);
  T* output = static_cast<T*>(op.output) + offset(Gather::kOutput);
  if (step(Gather::kIndex) == 0 && step(Gather::kSource) == 1 && is_in_range(*index, op.size, op.fault)) {
    source += *index * op.stride;
    for (int i = 0; i < length; ++i) output[i] = source[i];
    return;
  }
  // Copies, since a store of bytes might change the operation for all that the compiler knows.
  const int64_t size = op.size;
  const int64_t stride = op.stride;
  const int64_t index_step = step(Gather::kIndex);
  const int64_t source_step = step(Gather::kSource);
  for (int i = 0; i < length; ++i) {
    const int64_t chosen = index[i * index_step];
    output[i] = is_in_range(chosen, size, op.fault) ? source[chosen * stride + i * source_step] : T{};
  }
}

}  // namespace wick::kernels
