// The fuser rewrites the front of a queue into fewer, larger operations.
#pragma once

#include <algorithm>
#include <deque>

#include <wick/core/graph/record.h>

namespace wick {

using Records = std::deque<Record>;

/// Makes the first record as large as it can be. It is then ready to run.
void fuse_front(Records& records);

/// Joins a run of element-wise records at the front into one formula. Returns false if the first one stays.
bool fuse_elementwise(Records& records);

/// How many handles there are to a record's result besides its own. A result may be left out only if they are
/// all in the records that take its place.
inline int64_t count_readers(const Record& record) {
  return TensorImpl::shared(record.outputs[0]).use_count() - 1;
}

/// Makes one record answer for the memory that another was to use.
inline void move_claims(Record& from, Record& to) {
  for (Claim& claim : from.claims) to.claims.push_back(std::move(claim));
  from.claims.clear();
}

}  // namespace wick
