// Kernels that are loaded at run time. At its first launch, the host's compiler builds such a kernel's source
// as it built the .cu files, into a shared library. The kernel takes one argument.

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include <wick/tests/cudasim/device/cooperation.h>
#include <wick/tests/cudasim/device/kernel.h>
#include <wick/tests/cudasim/device/symbols.h>
#include <wick/tests/cudasim/libraries/nvrtc.h>
#include <wick/tests/cudasim/runtime/stream.h>

namespace cudasim {
namespace {

struct LoadedSource {
  std::string text;
};

struct LoadedKernel {
  std::string source, name;
  size_t argument_bytes = 0;
  void (*run)(const void* argument) = nullptr;
};

// A function of C linkage can't have the tag of the program's own kernels. Inlining would take longer
// than the kernel runs, and isn't needed, since the program exports none of its inline functions.
constexpr const char* kWrappedSource = R"(#undef __global__
#undef __forceinline__
#define __global__
#define __forceinline__ inline
{0}
template <class Argument>
Argument argument_of(void (*)(Argument));
using KernelArgument = decltype(argument_of({1}));
extern "C" const size_t cudasim_argument_bytes = sizeof(KernelArgument);
extern "C" void cudasim_run(const void* argument) {{ {1}(*static_cast<const KernelArgument*>(argument)); }}
)";

void build_for_host(LoadedKernel& kernel) {
  std::string folder = std::filesystem::temp_directory_path() / "cudasim-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) fault("can't make {}: {}", folder, std::strerror(errno));
  const std::string source = folder + "/kernel.cpp";
  const std::string library = folder + "/kernel.so";
  std::ofstream(source) << fmt::format(kWrappedSource, kernel.source, kernel.name);

  const char* const options = "@" CUDASIM_OPTIONS_FILE;
  const char* words[] = {CUDASIM_COMPILER, options, source.c_str(), "-o", library.c_str(), nullptr};
  pid_t compiler = 0;
  int status = 0;
  if (posix_spawn(&compiler, words[0], nullptr, nullptr, const_cast<char* const*>(words), environ) != 0 ||
      TEMP_FAILURE_RETRY(waitpid(compiler, &status, 0)) != compiler || status != 0)
    fault("{} can't compile {}", words[0], source);
  void* handle = dlopen(library.c_str(), RTLD_NOW);
  if (handle == nullptr) fault("can't load a compiled kernel: {}", dlerror());
  std::filesystem::remove_all(folder);
  kernel.argument_bytes = *static_cast<const size_t*>(dlsym(handle, "cudasim_argument_bytes"));
  kernel.run = reinterpret_cast<void (*)(const void*)>(dlsym(handle, "cudasim_run"));
}

LoadedKernel& loaded_kernel(const void* handle) {
  return Handles<LoadedKernel>::get(static_cast<LoadedKernel*>(const_cast<void*>(handle)));
}

}  // namespace
}  // namespace cudasim

using namespace cudasim;

// NVIDIA doesn't say which captures allow loading, so it counts as an allocation.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the header's names aren't in our style.
cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption* /*options*/,
                                void** /*values*/, unsigned /*count*/, cudaLibraryOption* /*library_options*/,
                                void** /*library_values*/, unsigned /*library_count*/) {
  return runtime_call([&] {
    refuse_if_unsafe_in_capture("cudaLibraryLoadData");
    const std::string_view text = static_cast<const char*>(code);
    require(text.starts_with(kCubinMark), cudaErrorInvalidKernelImage, "device kernel image is invalid");
    *library = reinterpret_cast<cudaLibrary_t>(
        Handles<LoadedSource>::create({std::string(text.substr(kCubinMark.size()))}));
  });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  return runtime_call([&] {
    const std::string& source = Handles<LoadedSource>::get(reinterpret_cast<LoadedSource*>(library)).text;
    require(source.find(name) != std::string::npos, cudaErrorSymbolNotFound, "named symbol not found");
    *kernel = reinterpret_cast<cudaKernel_t>(Handles<LoadedKernel>::create({source, name}));
    add_kernel_symbol(*kernel, name);
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  return runtime_call([&] {
    refuse_if_unsafe_in_capture("cudaFuncGetAttributes");
    loaded_kernel(kernel);
    *attributes = {};
  });
}

cudaError_t cudaLaunchKernel(const void* handle, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                             cudaStream_t stream) {
  Launch launch{handle, "NVRTC", grid, block, shared_bytes};
  const cudaError_t status = runtime_call([&] {
    LoadedKernel& kernel = loaded_kernel(handle);
    if (machine().plan_only) return;
    if (kernel.run == nullptr) build_for_host(kernel);
    launch.words.resize((kernel.argument_bytes + sizeof(uintptr_t) - 1) / sizeof(uintptr_t));
    std::memcpy(launch.words.data(), arguments[0], kernel.argument_bytes);
    launch.thread = [run = kernel.run, argument = launch.words] {
      if (blockIdx.x == 0 && threadIdx.x == 0) ++machine().counters.loaded_kernel_launches;
      run(argument.data());
    };
  });
  return status == cudaSuccess ? launch_kernel(std::move(launch), stream) : status;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
