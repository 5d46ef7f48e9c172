#pragma once

#include <cstdint>
#include <string>

#include <wick/data/dataset.h>
#include <wick/dist/communicator.h>

namespace wick::trainer {

/// They may differ between ranks.
struct DownloadOptions {
  /// A server with the files where torchvision's data folder has them, which is asked instead of the
  /// publishers'. If it is empty, the environment variable WICK_MIRROR counts.
  std::string mirror;
  bool no_download = false;  ///< A missing set is an error.
  bool quiet = false;        ///< Prints nothing.
};

/// A collective: data::load_dataset() on every rank. If the set isn't there, one rank of each host first
/// downloads it into the folder, and prints its progress. A failure on any rank is a dist::SharedError on
/// all.
///
/// The other ranks wait for as long as that takes, and jobs on one host take turns. A file gets its name only
/// once it has the published MD5, and files that are there are never replaced. A server's error, a broken
/// connection or 30 seconds of silence is tried again, up to four times in all, and a Retry-After of up to
/// ten minutes is heeded. A mirror's address may hold a user and a password, which wick writes nowhere.
data::Dataset load_or_download(dist::Communicator& ranks, const std::string& name, const std::string& folder,
                               data::Split split, int64_t limit = INT64_MAX,
                               const DownloadOptions& options = {});

}  // namespace wick::trainer
