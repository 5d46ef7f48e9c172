// Changes in place that have gradients. The new values are computed as ordinary results and then copied in.
// The tensor that owns the memory gets a new node, and each of its views follows that when it is next used.
#pragma once

#include <wick/core/graph/record.h>

namespace wick::autograd {

/// Does the work of a record that only changes tensors, if autograd must hear of it. Returns whether it did.
bool record_change(const Record& record);

/// Lets a record's results, which are views, share the later changes of the tensor that they view.
void link_view(const Record& record);

}  // namespace wick::autograd
