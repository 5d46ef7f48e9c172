// Operations that could fuse with what follows wait in a short queue of their thread. Whatever could tell the
// difference runs them first, in order: see also kernels/runtime/deferred.h.
#pragma once

#include <wick/core/graph/record.h>

namespace wick {

/// Whether the calling thread's queue holds any operation.
bool has_deferred_work();

/// Whether a record may wait, unseen.
bool can_defer(const Record& record);

/// Puts a record in the calling thread's queue, and returns its results, whose values come later.
Tensors defer(Record record);

/// Runs what other threads have deferred that must come before this record.
void finish_other_threads_work(const Record& record);

}  // namespace wick
