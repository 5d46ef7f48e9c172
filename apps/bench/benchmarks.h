#pragma once

// Turns the cases into Google Benchmark's.

#include <wick/apps/bench/workload.h>
#include <wick/dist/communicator.h>

namespace wick::bench {

/// What the benchmarks share while they run.
struct Session {
  Setting setting;
  int failures = 0;

  // A case's passes follow each other, so only the latest workload is kept.
  std::string prepared;
  Workload workload;
};

/// One benchmark for each pass of each case, in each dtype.
void register_kernels(Session& session);

/// One for each size. All ranks run them together.
void register_all_reduce(const Session& session, dist::Communicator& ranks);

}  // namespace wick::bench
