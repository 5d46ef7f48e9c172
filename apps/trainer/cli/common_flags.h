#pragma once

// The flags that fill in the Settings.

#include <string>
#include <vector>

#include <wick/apps/trainer/settings.h>

namespace wick::trainer {

std::vector<Flag> common_flags(Settings& settings);

/// Those of them, and of folder_flags(), whose first names these are.
std::vector<Flag> common_flags(Settings& settings, const std::vector<std::string>& names);

/// For programs that also read image folders.
std::vector<Flag> folder_flags(Settings& settings);

/// A training program's own flags, and then the common ones whose first names none of those has.
std::vector<Flag> with_common_flags(const std::vector<Flag>& own, Settings& settings);

/// Both kinds.
std::vector<Flag> all_flags(Settings& settings);

/// Throws a UsageError if a setting is beyond the limits that its flag states.
void check_limits(Settings settings);

/// Throws a UsageError if flags contradict each other, and lets those that undo a default do so.
void reconcile(Settings& settings);

}  // namespace wick::trainer
