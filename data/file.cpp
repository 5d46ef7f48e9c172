#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include <wick/data/file.h>
#include <wick/data/formats/input_file.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

[[noreturn]] void fail_to_write(const std::string& path, int error = errno) {
  fail("cannot write {}: {}", path, std::generic_category().message(error));
}

/// Makes a file's new name durable.
void sync_folder_of(const std::string& path) {
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) fail_to_write(path);
  const int error = fsync(descriptor) == 0 ? 0 : errno;
  close(descriptor);
  // Some network file systems can't sync folders.
  if (error != 0 && error != EINVAL) fail_to_write(path, error);
}

}  // namespace

AtomicFile::AtomicFile(std::string path, const std::string& like)
    : path_(std::move(path)), partial_(path_ + ".partial") {
  struct stat old{};
  const bool replaces = stat(path_.c_str(), &old) == 0;
  check(!replaces || S_ISREG(old.st_mode), "cannot write {}: it is there, but not a file", path_);
  const bool inherits = replaces || stat(like.c_str(), &old) == 0;
  unlink(partial_.c_str());  // A killed writer's leftover.
  descriptor_ = open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, inherits ? 0600 : 0666);
  if (descriptor_ < 0) fail_to_write(path_);
  copy_permissions(replaces ? path_ : like, partial_);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!partial_.empty()) unlink(partial_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (const int error = errno; error != EINTR) {
      close(std::exchange(descriptor_, -1));  // What is left can never be committed.
      fail_to_write(path_, error);
    }
  }
}

void AtomicFile::commit() {
  check(descriptor_ >= 0, "cannot write {}: it has been committed, or a write has failed", path_);
  // A network file system may report a full disk only now.
  if (fsync(descriptor_) != 0 || close(std::exchange(descriptor_, -1)) != 0) fail_to_write(path_);
  if (std::rename(partial_.c_str(), path_.c_str()) != 0) fail_to_write(path_);
  partial_.clear();
  sync_folder_of(path_);
}

void write_file(const std::string& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

// Some file systems have no owners, modes or lists, so a refusal is no error.
void copy_permissions(const std::string& from, const std::string& to) {
  struct stat old{};
  if (stat(from.c_str(), &old) != 0) return;
  // Only root may give a file away. If not even the group can be kept, its rights mustn't go to another.
  const bool keeps_group = chown(to.c_str(), old.st_uid, old.st_gid) == 0 ||
                           chown(to.c_str(), static_cast<uid_t>(-1), old.st_gid) == 0;
  constexpr const char* attribute = "system.posix_acl_access";
  std::string list(XATTR_SIZE_MAX, '\0');
  if (const ssize_t size = getxattr(from.c_str(), attribute, list.data(), list.size()); size > 0) {
    setxattr(to.c_str(), attribute, list.data(), size, 0);
  } else {
    removexattr(to.c_str(), attribute);  // The folder may have handed one down.
  }
  chmod(to.c_str(), old.st_mode & (keeps_group ? 0777 : 0707));
}

std::string read_file(const std::string& path) { return InputFile(path).read_all(); }

}  // namespace wick::data
