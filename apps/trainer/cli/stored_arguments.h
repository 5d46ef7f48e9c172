#pragma once

#include <string>
#include <vector>

#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/cli/program.h>

namespace wick::trainer {

/// For --resume: the arguments of the run's own command that decide what is trained, and that weren't given
/// again. Empty if the folder has no record of this program. Throws if its record can't be read.
std::vector<std::string> stored_arguments(const Program& program, const ParsedFlags& now, int ranks);

}  // namespace wick::trainer
