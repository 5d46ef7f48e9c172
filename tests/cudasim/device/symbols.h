#pragma once

// What the program's own symbol table tells about its kernels. So simulated programs can't be stripped.

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace cudasim {

/// A kernel's name as the linker has it.
const std::string& kernel_symbol(const void* kernel);

/// Names a kernel that was loaded at run time.
void add_kernel_symbol(const void* kernel, const char* name);

/// A kernel's name and template arguments, for people.
std::string kernel_name(const void* kernel);

/// The most threads in a block that a kernel's `__launch_bounds__` allow, if it has any.
std::optional<size_t> launch_bound(const void* kernel);

/// Every `__shared__` variable of the program.
const std::vector<std::span<char>>& shared_variables();

}  // namespace cudasim
