#pragma once

#include <string>
#include <vector>

#include <wick/data/dataset.h>
#include <wick/dist/communicator.h>

namespace wick::trainer {

/// Both come from flags, which may differ between ranks.
struct DownloadOptions {
  /// --mirror URL: a server with the files where torchvision's data folder has them, which is asked instead
  /// of the publishers'. If it is empty, the environment variable WICK_MIRROR counts.
  std::string mirror;
  /// --no-download: a missing set is an error.
  bool no_download = false;
};

/// A collective: data::load_dataset() on every rank, after a download() if the set isn't there. A failure on
/// any rank is a dist::SharedError on all.
data::Dataset load_or_download(dist::Communicator& ranks, const std::string& name, const std::string& folder,
                               data::Split split, int64_t limit, const DownloadOptions& options);

/// A published file.
struct RemoteFile {
  std::string path;  ///< In the data folder, and on a mirror.
  std::string md5;
  std::vector<std::string> addresses;  ///< Tried in turn.
  /// For an archive, the paths in the data folder that its members of these file names are unpacked to.
  std::vector<std::string> unpacked;
};

/// A set's files, with the addresses and checksums that torchvision has for them.
std::vector<RemoteFile> published_files(const std::string& name);

/// A collective in which one rank of each host fetches those of its `files` that aren't in `folder`, while
/// the others wait for as long as it takes. A file gets its name only once it has the published checksum.
void download(dist::Communicator& ranks, const std::vector<RemoteFile>& files, const std::string& folder,
              const DownloadOptions& options);

}  // namespace wick::trainer
