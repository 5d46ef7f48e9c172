// The real NVRTC compiles each program, so one that it refuses fails here too. But the simulator can't run
// machine code, and hands out the source in its place, for runtime/modules.cpp.

#include <nvrtc.h>

#include <cstring>
#include <map>
#include <string>

#include <wick/tests/cudasim/libraries/nvrtc.h>
#include <wick/tests/cudasim/machine/machine.h>

namespace {

/// A program is made and read by one thread.
std::string& simulated_cubin(nvrtcProgram program) {
  thread_local std::map<nvrtcProgram, std::string> cubins;
  return cubins[program];
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

decltype(nvrtcCreateProgram) __real_nvrtcCreateProgram;
decltype(nvrtcVersion) __real_nvrtcVersion;

nvrtcResult __wrap_nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name, int count,
                                      const char* const* headers, const char* const* header_names) {
  const nvrtcResult status = __real_nvrtcCreateProgram(program, source, name, count, headers, header_names);
  if (status == NVRTC_SUCCESS) simulated_cubin(*program) = std::string(cudasim::kCubinMark) + source;
  return status;
}

nvrtcResult __wrap_nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  *size = simulated_cubin(program).size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult __wrap_nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  std::memcpy(cubin, simulated_cubin(program).c_str(), simulated_cubin(program).size() + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult __wrap_nvrtcVersion(int* major, int* minor) {
  const nvrtcResult status = __real_nvrtcVersion(major, minor);
  *minor += cudasim::machine().has_other_nvrtc ? 1 : 0;
  return status;
}
}
// NOLINTEND(readability-identifier-naming)

void cudasim::set_other_nvrtc(bool other) { machine().has_other_nvrtc = other; }
