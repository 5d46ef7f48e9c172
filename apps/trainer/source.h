#pragma once

#include <optional>

#include <wick/apps/trainer/job.h>
#include <wick/data/dataset.h>
#include <wick/data/images/resize.h>

namespace wick::trainer {

/// A collective that reads the set that the job's settings name, on the host, after any download. Without a
/// --dataset, --data is an image folder, which needs a framing. A published set is framed if there is one.
data::Dataset read_data(const Job& job, data::Split split, const std::optional<data::Framing>& framing);

/// Tells one set from another.
std::string describe(const data::Dataset& set);

/// What messages call that set.
std::string data_name(const Settings& settings);

}  // namespace wick::trainer
