#pragma once

#include <functional>
#include <string>

namespace wick::trainer {

// What can't be looked at counts as absent.
bool exists(const std::string& path);
bool is_folder(const std::string& path);

/// The first folder that `fits`: the given one, or one that a sweep has made in it. Empty if there is none.
std::string find_run_folder(const std::string& folder, const std::function<bool(const std::string&)>& fits);

/// Makes a folder and those above it, unless they are there.
void make_folder(const std::string& path);

}  // namespace wick::trainer
