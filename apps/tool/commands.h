#pragma once

// The subcommands of `wick`. Each is a main(), whose second word is the subcommand's name.

namespace wick::tool {

int train(int argc, const char* const* argv);
int check_data(int argc, const char* const* argv);
int eval(int argc, const char* const* argv);
int predict(int argc, const char* const* argv);
int generate(int argc, const char* const* argv);
int convert(int argc, const char* const* argv);
int run(int argc, const char* const* argv);
int show(int argc, const char* const* argv);
int runs(int argc, const char* const* argv);
int report(int argc, const char* const* argv);
int doctor(int argc, const char* const* argv);

}  // namespace wick::tool
