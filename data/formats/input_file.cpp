#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <string_view>
#include <system_error>
#include <utility>

#include <wick/data/formats/input_file.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kGzipStart = "\x1f\x8b\x08";
constexpr std::string_view kXzStart = "\3757zXZ";

/// Deflate packs no more bytes into one.
constexpr int64_t kBestGzipRatio = 1032;

[[noreturn]] void fail_to_read(const std::string& path, int error = errno) {
  fail("cannot read {}: {}", path, std::generic_category().message(error));
}

/// What a file that starts so holds, and what to do about it; empty if it isn't known.
std::pair<std::string_view, std::string_view> recognize(std::string_view start) {
  constexpr std::string_view again = "delete it and download it again";
  if (start.empty()) return {"empty", again};
  if (start.starts_with(kGzipStart)) return {"gzip data", "unpack it"};
  if (start.starts_with(kXzStart)) return {"xz data", "unpack it"};
  if (start.starts_with("PK\3\4"))
    return {"a zip archive, such as torch.save writes", "unpack or convert it"};
  if (start.starts_with("\x80\x02}") || start.starts_with("\x80\x04\x95"))
    return {"a Python pickle", "convert it"};
  if (start.starts_with("version https://git-lfs")) return {"a Git LFS pointer", "run git lfs pull"};
  for (const auto tag : {"<!DOCTYPE"sv, "<!doctype"sv, "<html"sv, "<HTML"sv}) {
    if (start.find(tag) != std::string_view::npos) return {"an HTML page", again};
  }
  if (start.starts_with("<?xml")) return {"an XML page", again};
  return {};
}

}  // namespace

void InputFile::Close::operator()(std::FILE* file) const { std::fclose(file); }
void InputFile::Close::operator()(gzFile_s* file) const { gzclose(file); }

InputFile::InputFile(std::string path) : path_(std::move(path)) {
  struct stat status{};
  if (stat(path_.c_str(), &status) != 0) fail_to_read(path_);
  check(S_ISREG(status.st_mode), "cannot read {}: it is not a file", path_);
  size_ = status.st_size;
  file_.reset(std::fopen(path_.c_str(), "rbe"));
  if (!file_) fail_to_read(path_);
}

InputFile::InputFile(std::string path, std::string_view bytes)
    : path_(std::move(path)),
      size_(std::ssize(bytes)),
      file_(fdopen(memfd_create("wick", MFD_CLOEXEC), "w+b")) {
  if (!file_ || (size_ > 0 && std::fwrite(bytes.data(), size_, 1, file_.get()) != 1) ||
      seek(0, SEEK_SET) != 0) {
    fail_to_read(path_);
  }
}

bool InputFile::unpack_if_gzipped() {
  if (!first_bytes().starts_with(kGzipStart)) return false;
  const int copy = fcntl(fileno(file_.get()), F_DUPFD_CLOEXEC, 0);
  if (lseek(copy, 0, SEEK_SET) == 0) gzip_.reset(gzdopen(copy, "rb"));
  if (!gzip_) fail_to_read(path_);
  return true;
}

int64_t InputFile::seek(int64_t offset, int whence) {
  return std::fseek(file_.get(), offset, whence) == 0 ? std::ftell(file_.get()) : -1;
}

void InputFile::check_remaining(int64_t bytes) const {
  if (gzip_) {
    check(bytes <= size_ * kBestGzipRatio,
          "{} is cut short: its header describes {} bytes, which {} cannot unpack to", path_, bytes, size_);
  } else {
    const int64_t left = size_ - std::ftell(file_.get());
    check(bytes == left, "{} is {}: its header describes {} bytes, but {} follow", path_,
          bytes > left ? "cut short" : "too long", bytes, left);
  }
}

void InputFile::read(void* to, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    const int64_t more = read_some(static_cast<char*>(to) + done, bytes - done);
    check(more > 0, "{} is cut short", path_);
    done += more;
  }
}

std::string InputFile::read_all() {
  std::string bytes(size_, '\0');
  read(bytes.data(), size_);
  return bytes;
}

void InputFile::check_end() {
  char extra = 0;
  check(read_some(&extra, 1) == 0, "{} is too long: it goes on after what its header describes", path_);
}

void InputFile::reject(const std::string& expected, const std::string& cause) const {
  const auto [content, remedy] = recognize(first_bytes());
  if (content.empty() || gzip_) fail("{} is not {}: {}", path_, expected, cause);
  fail("{} is {}, not {}; {}", path_, content, expected, remedy);
}

std::string InputFile::first_bytes() const {
  std::string start(256, '\0');
  const ssize_t count = pread(fileno(file_.get()), start.data(), start.size(), 0);
  if (count < 0) fail_to_read(path_);
  start.resize(count);
  return start;
}

int64_t InputFile::read_some(void* to, int64_t bytes) {
  if (!gzip_) {
    const size_t count = std::fread(to, 1, bytes, file_.get());
    if (std::ferror(file_.get()) != 0) fail_to_read(path_);
    return static_cast<int64_t>(count);
  }
  const int count = gzread(gzip_.get(), to, static_cast<unsigned>(std::min<int64_t>(bytes, 1 << 30)));
  int status = Z_OK;
  gzerror(gzip_.get(), &status);
  if (status == Z_ERRNO) fail_to_read(path_);
  check(status != Z_BUF_ERROR, "{} is cut short: its gzip data ends early", path_);
  check(status == Z_OK, "{} is damaged: its gzip data cannot be unpacked", path_);
  return count;
}

}  // namespace wick::data
