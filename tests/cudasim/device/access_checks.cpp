// The .cu files are compiled with -fsanitize=alignment,bounds. The checks that the compiler inserts call
// these functions, in place of the sanitizer's library.

#include <cstdint>

#include <wick/tests/cudasim/machine/machine.h>
#include <wick/tests/cudasim/machine/memory.h>

namespace {

struct Check {
  const char* file;
  uint32_t line;
  uint32_t column;
  const void* type;
  unsigned char log_alignment;  // Only in checks of alignment.
};

std::string_view culprit() { return cudasim::running_work().empty() ? "the host" : cudasim::running_work(); }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

[[noreturn]] void __ubsan_handle_type_mismatch_v1_abort(const Check* check, uintptr_t address) {
  cudasim::fault("misaligned address: {} used {:#x} where {} bytes of alignment are needed, at {}:{}",
                 culprit(), address, 1 << check->log_alignment, check->file, check->line);
}

[[noreturn]] void __ubsan_handle_out_of_bounds_abort(const Check* check, uintptr_t index) {
  cudasim::fault("out of bounds: {} used the index {} of an array, at {}:{}", culprit(),
                 static_cast<int>(index), check->file, check->line);
}
}
// NOLINTEND(readability-identifier-naming)
