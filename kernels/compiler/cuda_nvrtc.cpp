#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include <memory>
#include <string>
#include <vector>

#include <wick/embedded_headers.h>
#include <wick/kernels/compiler/nvrtc.h>
#include <wick/kernels/runtime/check.h>

#if CUDART_VERSION >= 12090 && __has_include(<nvrtc.h>)
#include <nvrtc.h>
#define WICK_CALLS_NVRTC
#endif

namespace wick {
namespace {

constexpr int kToolkitMajor = CUDART_VERSION / 1000, kToolkitMinor = CUDART_VERSION / 10 % 100;

std::vector<std::string> nvrtc_options(int capability) {
  return {fmt::format("--gpu-architecture=sm_{}", capability),
          "--std=c++20",
          "--fmad=false",
          "--device-as-default-execution-space",
          "--device-int128",
          "--minimal",
          "--pre-include=wick/kernels/compiler/prelude.h",
          "--no-cache",                   // NVRTC's own cache would start the driver.
          "--modify-stack-limit=false"};  // The limit is the whole process's.
}

}  // namespace

// The only NVRTC that is used has the toolkit's version. The simulator's cubins are of its own kind.
std::string compilation_key(const std::string& source, int capability) {
  return fmt::format("NVRTC {}.{}{}\n{}\nheaders {}\n{}", kToolkitMajor, kToolkitMinor,
                     WICK_SIMULATES_CUDA ? ", simulated" : "", fmt::join(nvrtc_options(capability), " "),
                     kEmbeddedHeadersHash, source);
}

#ifdef WICK_CALLS_NVRTC

namespace {

WICK_LAZY_CUDA(kNvrtcLibrary, nvrtcCompileProgram);
WICK_LAZY_CUDA(kNvrtcLibrary, nvrtcCreateProgram);
WICK_LAZY_CUDA(kNvrtcLibrary, nvrtcDestroyProgram);
WICK_LAZY_CUDA(kNvrtcLibrary, nvrtcGetCUBIN);
WICK_LAZY_CUDA(kNvrtcLibrary, nvrtcGetCUBINSize);
WICK_LAZY_CUDA(kNvrtcLibrary, nvrtcGetErrorString);
WICK_LAZY_CUDA(kNvrtcLibrary, nvrtcGetProgramLog);
WICK_LAZY_CUDA(kNvrtcLibrary, nvrtcGetProgramLogSize);
WICK_LAZY_CUDA(kNvrtcLibrary, nvrtcVersion);

void check_nvrtc(nvrtcResult status, const char* call) {
  if (status != NVRTC_SUCCESS) fail("{} failed: {}", call, nvrtcGetErrorString(status));
}

void check_compiler(int capability) {
  check(capability >= 80, "kernels are compiled at run time only for sm_80 and later");
  int major = 0;
  int minor = 0;
  check_nvrtc(nvrtcVersion(&major, &minor), "nvrtcVersion");
  // Each release has its own exp, log and so on, whose last bits may differ from the built-in kernels'.
  check(major == kToolkitMajor && minor == kToolkitMinor,
        "NVRTC is {}.{}, but wick was built with CUDA {}.{}", major, minor, kToolkitMajor, kToolkitMinor);
}

}  // namespace

std::string compile_to_cubin(const std::string& source, int capability) {
  check_compiler(capability);
  nvrtcProgram program = nullptr;
  check_nvrtc(nvrtcCreateProgram(&program, source.c_str(), "generated.cu", std::ssize(kEmbeddedHeaderNames),
                                 kEmbeddedHeaderTexts, kEmbeddedHeaderNames),
              "nvrtcCreateProgram");
  const auto destroy = [](nvrtcProgram* owned) { nvrtcDestroyProgram(owned); };
  const std::unique_ptr<nvrtcProgram, decltype(destroy)> owner(&program, destroy);
  const auto output = [&](auto get_size, auto get_bytes) {
    size_t size = 0;
    check_nvrtc(get_size(program, &size), "asking NVRTC for a size");
    std::string bytes(size, '\0');
    check_nvrtc(get_bytes(program, bytes.data()), "asking NVRTC for its output");
    return bytes;
  };

  const std::vector<std::string> options = nvrtc_options(capability);
  std::vector<const char*> words;
  words.reserve(options.size());
  for (const std::string& option : options) words.push_back(option.c_str());
  const nvrtcResult status = nvrtcCompileProgram(program, static_cast<int>(words.size()), words.data());
  if (status != NVRTC_SUCCESS) {
    fail("NVRTC can't compile a kernel ({}): {}", nvrtcGetErrorString(status),
         output(+nvrtcGetProgramLogSize, +nvrtcGetProgramLog).c_str());
  }
  return output(+nvrtcGetCUBINSize, +nvrtcGetCUBIN);
}

#else

namespace {
[[noreturn]] void check_compiler(int /*capability*/) {
  fail("wick was built without the NVRTC of CUDA 12.9 or later");
}
}  // namespace

std::string compile_to_cubin(const std::string& /*source*/, int capability) { check_compiler(capability); }

#endif

std::string compiler_unavailable_reason(int capability) {
  try {
    check_compiler(capability);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace wick
