// The functions are looked up by name, so that this file is the same in every build.

#include <dlfcn.h>
#include <fmt/core.h>

#include <array>

#include <wick/apps/tool/doctor/libraries.h>
#include <wick/apps/trainer/hub/curl_library.h>
#include <wick/data/formats/unicode.h>
#include <wick/data/text/pattern.h>
#include <wick/kernels/compiler/nvrtc.h>
#include <wick/kernels/runtime/error.h>
#include <wick/kernels/runtime/lazy_library.h>

// CUDA's runtime is a part of the program, if the build has it.
// NOLINTBEGIN(readability-identifier-naming, readability-redundant-declaration)
extern "C" [[gnu::weak]] int cudaRuntimeGetVersion(int* version);
extern "C" [[gnu::weak]] int cudaDriverGetVersion(int* version);
// NOLINTEND(readability-identifier-naming, readability-redundant-declaration)

namespace wick::tool {
namespace {

template <class Result, class... Arguments>
Result call(void* function, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

/// For 10000 × major + 100 × minor + patch.
std::string dotted(size_t number) {
  return fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

int reported(void* function) {
  int number = 0;
  call<int>(function, &number);
  return number;
}

std::string cuda_version(void* function) {
  const int number = reported(function);
  return number == 0 ? "none" : fmt::format("{}.{}", number / 1000, number / 10 % 100);
}

std::string cublas_version(void* function) {
  std::array<int, 3> parts{};
  for (int part = 0; part < 3; ++part) call<int>(function, part, &parts[part]);
  return fmt::format("{}.{}.{}", parts[0], parts[1], parts[2]);
}

std::string nvrtc_version(void* function) {
  int major = 0;
  int minor = 0;
  call<int>(function, &major, &minor);
  return fmt::format("{}.{}", major, minor);
}

std::string mpi_version(void* function) {
  std::string text(8192, '\0');  // MPICH's MPI_MAX_LIBRARY_VERSION_STRING, the larger one.
  int length = 0;
  call<int>(function, text.data(), &length);
  return text.substr(0, text.find_first_of(",\n\0", 0, 3));
}

/// Of a text such as "libcurl/7.88.1 OpenSSL/3.0.15".
std::string first_number(void* function) {
  const std::string text = call<const char*>(function);
  const size_t begin = std::min(text.find_first_of("0123456789"), text.size());
  return text.substr(begin, text.find_first_of(" \n", begin) - begin);
}

std::string webp_version(void* function) {
  const int number = call<int>(function);
  return fmt::format("{}.{}.{}", number >> 16, number >> 8 & 255, number & 255);
}

/// For a library that doesn't tell its version.
std::string is_there(void* /*function*/) { return "found"; }

struct Inquiry {
  const char *library, *function;
  std::string (*ask)(void* function);
  const LazyLibrary* lazy = nullptr;
};

constexpr Inquiry kInquiries[] = {
    {"cuDNN", "cudnnGetVersion", [](void* function) { return dotted(call<size_t>(function)); },
     &kCudnnLibrary},
    {"cuBLAS", "cublasGetProperty", cublas_version, &kCublasLibrary},
    {"NVRTC", "nvrtcVersion", nvrtc_version, &kNvrtcLibrary},
    {"NCCL", "ncclGetVersion", [](void* function) { return dotted(reported(function)); }, &kNcclLibrary},
    {"MPI", "MPI_Get_library_version", mpi_version},
    {"zlib", "zlibVersion", first_number},
    {"libarchive", "archive_version_string", first_number, &kArchiveLibrary},
    {"libjpeg-turbo", "jpeg_skip_scanlines", is_there, &kJpegLibrary},
    {"libwebp", "WebPGetDecoderVersion", webp_version, &kWebpLibrary},
    {"libtiff", "TIFFGetVersion", first_number, &kTiffLibrary},
    {"libcsv", "csv_parse", is_there, &kCsvLibrary},
    {"utf8proc", "utf8proc_version", first_number, &kUnicodeLibrary},
    {"PCRE2", "pcre2_match_8", is_there, &kPcre2Library},
    {"libcurl", "curl_version", first_number, &kCurlLibrary},
};

}  // namespace

std::vector<Library> loaded_libraries() {
  std::vector<Library> libraries;
  const auto add = [&](const char* library, void* function, std::string (*ask)(void*)) {
    Dl_info origin{};
    if (function != nullptr && dladdr(function, &origin) != 0)
      libraries.push_back({library, ask(function), origin.dli_fname});
  };
  add("CUDA runtime", reinterpret_cast<void*>(cudaRuntimeGetVersion), cuda_version);
  add("CUDA driver", reinterpret_cast<void*>(cudaDriverGetVersion), cuda_version);
  for (const auto& [library, name, ask, lazy] : kInquiries) {
    if (lazy != nullptr && *lazy->path == 0) continue;
    try {
      add(library, lazy != nullptr ? lazy->find(name) : dlsym(RTLD_DEFAULT, name), ask);
    } catch (const Error& error) {
      libraries.push_back({library, "missing", error.what()});
    }
  }
  return libraries;
}

}  // namespace wick::tool
