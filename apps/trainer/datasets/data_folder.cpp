#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <thread>
#include <utility>

#include <wick/apps/trainer/datasets/data_folder.h>
#include <wick/apps/trainer/datasets/fetch.h>
#include <wick/apps/trainer/support/paths.h>
#include <wick/data/file.h>
#include <wick/data/formats/archive.h>
#include <wick/data/formats/published.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

namespace fs = std::filesystem;

/// Takes turns with other jobs that download into a folder, where its file system has such locks.
class FolderLock {
 public:
  FolderLock(const fs::path& folder, const std::atomic<bool>& cancelled)
      : descriptor_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    for (bool told = false;
         flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && !cancelled;) {
      if (!std::exchange(told, true)) std::puts("Waiting for another job's download");
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
  }
  ~FolderLock() { close(descriptor_); }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  int descriptor_;
};

/// A member's own path chooses among the file's `unpacked` ones, and is never written to.
void unpack(const RemoteFile& file, const fs::path& folder) {
  const auto target_of = [&](const fs::path& member) {
    for (const fs::path path : file.unpacked) {
      if (path.filename() == member.filename()) return folder / path;
    }
    return fs::path();
  };
  const auto wanted = [&](const std::string& member) { return !target_of(member).empty(); };
  for (const auto& [member, bytes] :
       data::read_archive(data::InputFile(folder / file.path), wanted, data::kMaxSetBytes)) {
    const fs::path target = target_of(member);
    make_folder(target.parent_path());
    if (!fs::exists(target)) data::write_file(target, bytes);
  }
}

std::vector<std::string> addresses_of(const RemoteFile& file, const DownloadOptions& options) {
  const char* from_environment = std::getenv("WICK_MIRROR");
  const std::string mirror =
      options.mirror.empty() && from_environment != nullptr ? from_environment : options.mirror;
  if (mirror.empty()) return file.addresses;
  return {mirror + (mirror.ends_with('/') ? "" : "/") + file.path};
}

/// Which files to put where, for whoever must bring them by hand.
std::string remedy(const std::vector<RemoteFile>& files, const fs::path& folder) {
  std::vector<std::string> missing;
  std::string origin, home;
  for (const RemoteFile& file : files) {
    const fs::path path = folder / file.path;
    if (trainer::exists(path)) continue;
    missing.push_back(path.filename());
    home = path.parent_path();
    if (!file.addresses.empty())
      origin = " from " + file.addresses[0].substr(0, file.addresses[0].rfind('/') + 1);
  }
  return missing.empty() ? "" : fmt::format("; put {}{} in {}", fmt::join(missing, ", "), origin, home);
}

}  // namespace

void fetch_missing(const std::vector<RemoteFile>& files, const fs::path& folder,
                   const DownloadOptions& options, const std::atomic<bool>& cancelled) {
  try {
    for (const RemoteFile& file : files) {
      const fs::path path = folder / file.path;
      make_folder(path.parent_path());
      const FolderLock lock(path.parent_path(), cancelled);
      check(!cancelled, "it was interrupted");
      if (fs::exists(path)) continue;
      fetch(addresses_of(file, options), file.md5, path, cancelled, options.quiet);
      if (!file.unpacked.empty()) unpack(file, folder);
    }
  } catch (const std::exception& error) {
    fail("the download failed ({}){}", error.what(), remedy(files, folder));
  }
}

}  // namespace wick::trainer
