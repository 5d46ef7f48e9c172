// Usage: wick-fuzz --TARGET [LIBFUZZER_OPTION...] CORPUS_FOLDER
// libFuzzer leaves flags with two dashes alone. Given a file instead of a folder, it runs only that input.

#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <span>

#include <wick/kernels/runtime/context.h>
#include <wick/kernels/runtime/error.h>
#include <wick/tests/fuzz/targets.h>
#include <wick/tests/support/temporary_folder.h>

namespace {

const wick::fuzz::Target* chosen = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer names these.

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const std::span arguments(*argv, *argc);
  std::string flags;
  for (const wick::fuzz::Target& target : wick::fuzz::targets()) {
    const std::string flag = std::string("--") + target.name;
    if (arguments.size() > 2 && arguments[1] == flag) chosen = &target;
    flags += (flags.empty() ? "" : "|") + flag;
  }
  if (chosen == nullptr || arguments.back()[0] == '-') {
    fmt::print(stderr, "Usage: wick-fuzz {} [LIBFUZZER_OPTION...] CORPUS_FOLDER\n", flags);
    std::exit(2);
  }
  wick::context().set_caching(false);  // So that ASan sees where each tensor ends.
  if (std::filesystem::is_regular_file(arguments.back())) return 0;
  int number = 0;
  for (const std::string& seed : chosen->seeds()) {
    wick::test::put_file(fmt::format("{}/seed-{}", arguments.back(), number++), seed);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  try {
    chosen->parse({bytes, size});
  } catch (const wick::OutOfMemory&) {
    throw;
  } catch (const wick::Error&) {  // NOLINT(bugprone-empty-catch): the right answer to a bad file.
  }
  return 0;
}

// NOLINTEND(readability-identifier-naming)
