#pragma once

// A thread may hold operations back in order to fuse them (core/graph/queue.h). Whatever could tell the
// difference, such as a kernel, a range or a change of stream, has them run first.

namespace wick {

/// Sets the function that runs the calling thread's deferred work, or removes it with null.
void set_deferred_work(void (*finish)());

void finish_deferred_work();

/// The same for a destructor. A failure stays with the results, and is thrown when one of them is used.
void finish_deferred_work_quietly() noexcept;

}  // namespace wick
