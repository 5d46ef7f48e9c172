#include <dlfcn.h>

#include <cstring>
#include <string>

#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/lazy_library.h>

namespace wick {
namespace {

const LazyLibrary kNvrtcBuiltins{.name = "NVRTC", .path = WICK_NVRTC_BUILTINS_PATH, .is_optional = true};

const char* file_of(const LazyLibrary& library) { return std::strrchr(library.path, '/') + 1; }

/// The loader counts these calls and loads a library once. It is never unloaded.
void* load(const LazyLibrary& library, bool may_be_missing) {
  if (*library.path == 0 && may_be_missing) return nullptr;
  check(*library.path != 0, "this build of wick has no {}", library.name);
  for (const LazyLibrary* opened : library.opens) {
    if (opened != nullptr) load(*opened, opened->is_optional);
  }
  void* handle = dlopen(file_of(library), RTLD_LAZY | RTLD_LOCAL);
  const std::string cause = handle == nullptr ? dlerror() : "";
  if (handle == nullptr) handle = dlopen(library.path, RTLD_LAZY | RTLD_LOCAL);
  check(handle != nullptr || may_be_missing,
        "this needs {}, but {} can't be loaded ({}); install it, or add its folder to LD_LIBRARY_PATH",
        library.name, file_of(library), cause);
  return handle;
}

}  // namespace

// Without NVRTC, cuDNN only lacks the engines that it compiles at run time.
extern const LazyLibrary kNvrtcLibrary{
    .name = "NVRTC", .path = WICK_NVRTC_PATH, .opens = {&kNvrtcBuiltins}, .is_optional = true};
// cuDNN ends the process if it can't open cuBLASLt, which cuBLAS brings with it.
const LazyLibrary kCudnnLibrary{"cuDNN", WICK_CUDNN_PATH, {&kCublasLibrary, &kNvrtcLibrary}};
const LazyLibrary kCublasLibrary{"cuBLAS", WICK_CUBLAS_PATH};
const LazyLibrary kNcclLibrary{"NCCL", WICK_NCCL_PATH};
const LazyLibrary kArchiveLibrary{"libarchive", WICK_ARCHIVE_PATH};
extern const LazyLibrary kCurlLibrary{"libcurl", WICK_CURL_PATH};
const LazyLibrary kJpegLibrary{"libjpeg-turbo", WICK_JPEG_PATH};
const LazyLibrary kWebpLibrary{"libwebp", WICK_WEBP_PATH};
const LazyLibrary kTiffLibrary{"libtiff", WICK_TIFF_PATH};
const LazyLibrary kCsvLibrary{"libcsv", WICK_CSV_PATH};
extern const LazyLibrary kUnicodeLibrary{"utf8proc", WICK_UNICODE_PATH};
extern const LazyLibrary kPcre2Library{"PCRE2", WICK_PCRE2_PATH};

void* LazyLibrary::find(const char* symbol) const {
  void* address = dlsym(load(*this, false), symbol);
  check(address != nullptr, "the {} that was loaded has no {}; install a later {}", file_of(*this), symbol,
        name);
  return address;
}

}  // namespace wick
