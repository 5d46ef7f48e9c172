#pragma once

// --nproc

#include <cstdint>
#include <string>
#include <vector>

namespace wick::trainer {

/// Replaces this process with an mpirun that runs the same command `count` times on this host. Returns if one
/// rank is enough, or if a launcher has already started this process.
void start_ranks(int64_t count, const std::vector<std::string>& command);

/// Throws if a count was asked for and the job has another.
void check_rank_count(int64_t count, int ranks);

}  // namespace wick::trainer
