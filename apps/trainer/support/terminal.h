#pragma once

#include <cstdio>
#include <string>

#include <wick/apps/trainer/support/invocation.h>

namespace wick::trainer {

/// Spells out control characters. Names, tags and paths are anyone's text, which mustn't steer the terminal
/// or begin a line of its own.
std::string printable(const std::string& text);

/// Whether a stream goes to one that can redraw a line.
bool writes_to_terminal(std::FILE* stream = stdout);

/// Prints a line to standard error, after the program's name and without any address's password. It doesn't
/// throw if the line can't be written, since that could not be reported either.
void print_error(const std::string& program, const std::string& message);

/// The same, but only on rank 0.
void warn(const Invocation& job, const std::string& message);

}  // namespace wick::trainer
