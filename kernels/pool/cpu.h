#pragma once

#include <wick/kernels/pool/span.h>
#include <wick/kernels/runtime/memory.h>

namespace wick::kernels {

/// `span_of(coordinate)` along an axis, worked out once so that a pass over the pixels needn't divide.
template <class SpanOf>
Buffer span_table(int extent, const SpanOf& span_of) {
  Buffer table(extent * sizeof(Span), Device::cpu);
  for (int coordinate = 0; coordinate < extent; ++coordinate)
    table.data<Span>()[coordinate] = span_of(coordinate);
  return table;
}

}  // namespace wick::kernels
