#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <optional>
#include <thread>
#include <utility>

#include <wick/apps/trainer/download.h>
#include <wick/apps/trainer/fetch.h>
#include <wick/apps/trainer/signals.h>
#include <wick/data/file.h>
#include <wick/data/formats/archive.h>
#include <wick/data/formats/published.h>
#include <wick/dist/exchange.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds kPoll(50);

std::vector<RemoteFile> idx_files(const std::string& folder, const std::vector<std::string>& servers,
                                  const std::vector<std::string>& sums) {
  std::vector<RemoteFile> files;
  for (const char* name : {"train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz",
                           "t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"}) {
    RemoteFile file{folder + name, sums[files.size()]};
    for (const std::string& server : servers) file.addresses.push_back(server + name);
    files.push_back(std::move(file));
  }
  return files;
}

RemoteFile cifar_archive(const std::string& name, const char* md5, const std::string& folder,
                         const std::vector<std::string>& members) {
  RemoteFile file{name, md5, {"https://www.cs.toronto.edu/~kriz/" + name}};
  for (const std::string& member : members) file.unpacked.push_back(folder + member);
  return file;
}

/// Takes turns with other jobs that download into a folder, where its file system has such locks.
class FolderLock {
 public:
  FolderLock(const fs::path& folder, const std::atomic<bool>& cancelled)
      : descriptor_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    for (bool told = false;
         flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && !cancelled;) {
      if (!std::exchange(told, true)) std::puts("Waiting for another job's download");
      std::this_thread::sleep_for(kPoll);
    }
  }
  ~FolderLock() { close(descriptor_); }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  int descriptor_;
};

void make_folder_for(const fs::path& file) {
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  check(!error, "cannot make {}: {}", file.parent_path().string(), error.message());
}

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
    make_folder_for(target);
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
  std::error_code unreadable;
  for (const RemoteFile& file : files) {
    const fs::path path = folder / file.path;
    if (fs::exists(path, unreadable)) continue;
    missing.push_back(path.filename());
    home = path.parent_path();
    if (!file.addresses.empty())
      origin = " from " + file.addresses[0].substr(0, file.addresses[0].rfind('/') + 1);
  }
  return missing.empty() ? "" : fmt::format("; put {}{} in {}", fmt::join(missing, ", "), origin, home);
}

void fetch_missing(const std::vector<RemoteFile>& files, const fs::path& folder,
                   const DownloadOptions& options, const std::atomic<bool>& cancelled) {
  try {
    for (const RemoteFile& file : files) {
      const fs::path path = folder / file.path;
      make_folder_for(path);
      const FolderLock lock(path.parent_path(), cancelled);
      check(!cancelled, "it was interrupted");
      if (fs::exists(path)) continue;
      fetch(addresses_of(file, options), file.md5, path, cancelled);
      if (!file.unpacked.empty()) unpack(file, folder);
    }
  } catch (const std::exception& error) {
    fail("the download failed ({}){}", error.what(), remedy(files, folder));
  }
}

/// A collective that runs `work` on a thread of the ranks where `mine` holds. Meanwhile all ranks keep
/// meeting, so no deadline passes while all are alive, and a request to stop reaches the workers.
void wait_out(dist::Communicator& ranks, bool mine,
              const std::function<void(const std::atomic<bool>&)>& work) {
  std::atomic<bool> cancelled = false;
  std::future<void> done = std::async(std::launch::async, [&] {
    if (mine) work(cancelled);
  });
  try {
    for (bool busy = true; busy;) {
      const bool working = done.wait_for(kPoll) != std::future_status::ready;
      const Tensor state = Tensor::from({working ? 1.0 : 0.0, stop_requested() ? 1.0 : 0.0}, {2});
      ranks.all_reduce(state, dist::Reduction::max, "the download");
      busy = state[0].item() > 0;
      cancelled = state[1].item() > 0;
      if (busy && !working) std::this_thread::sleep_for(kPoll);
    }
  } catch (...) {
    cancelled = true;  // The future waits for its thread.
    throw;
  }
  dist::fail_together(ranks, [&] { done.get(); });
}

}  // namespace

std::vector<RemoteFile> published_files(const std::string& name) {
  if (name == "mnist") {
    return idx_files("MNIST/raw/",
                     {"https://ossci-datasets.s3.amazonaws.com/mnist/", "http://yann.lecun.com/exdb/mnist/"},
                     {"f68b3c2dcbeaaa9fbdd348bbdeb94873", "d53e105ee54ea40749a09fcbcd1e9432",
                      "9fb629c4189551a2d022fa330f9573f3", "ec29112dd5afa0611ce80d1b7f02629c"});
  }
  if (name == "fashion-mnist") {
    return idx_files("FashionMNIST/raw/", {"http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"},
                     {"8d4fb7e6c68d591d4c3dfef9ec88bf0d", "25c81989df183df01b3e8a0aad5dffbe",
                      "bef4ecab320f06d8554ea6380940ec79", "bb300cfdad3c16e7a12a480ee83cd310"});
  }
  if (name == "cifar10") {
    return {cifar_archive("cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a",
                          "cifar-10-batches-py/",
                          {"data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5",
                           "test_batch", "batches.meta"})};
  }
  check(name == "cifar100", "there is no address for the data set \"{}\"", name);
  return {cifar_archive("cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85", "cifar-100-python/",
                        {"train", "test", "meta"})};
}

void download(dist::Communicator& ranks, const std::vector<RemoteFile>& files, const std::string& folder,
              const DownloadOptions& options) {
  // Rank 0 goes first, so that hosts that share its file system find the files there.
  for (const bool mine : {ranks.rank() == 0, ranks.rank() > 0 && ranks.local_rank() == 0}) {
    wait_out(ranks, mine, [&](const std::atomic<bool>& cancelled) {
      fetch_missing(files, folder.empty() ? "." : folder, options, cancelled);
    });
  }
}

data::Dataset load_or_download(dist::Communicator& ranks, const std::string& name, const std::string& folder,
                               data::Split split, int64_t limit, const DownloadOptions& options) {
  std::optional<data::Dataset> set;
  std::string absence;
  dist::fail_together(ranks, [&] {
    try {
      set = data::load_dataset(name, folder, split, limit);
    } catch (const data::MissingDataset& missing) {
      if (options.no_download) throw;
      // The other ranks of a host learn after the download whether it was for them too.
      if (ranks.local_rank() == 0) absence = missing.absence();
    }
  });
  const std::vector<std::string> absences = dist::all_gather_text(ranks, absence);
  if (const auto first = std::ranges::find_if_not(absences, &std::string::empty); first != absences.end()) {
    try {
      download(ranks, absence.empty() ? std::vector<RemoteFile>() : published_files(name), folder, options);
    } catch (const dist::SharedError& error) {
      throw dist::SharedError(*first + "; " + error.what());
    }
  }
  dist::fail_together(ranks, [&] {
    if (!set) set = data::load_dataset(name, folder, split, limit);
  });
  return *std::move(set);
}

}  // namespace wick::trainer
