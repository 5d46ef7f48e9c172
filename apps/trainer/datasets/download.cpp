#include <algorithm>
#include <optional>
#include <utility>

#include <wick/apps/trainer/datasets/shared_download.h>
#include <wick/apps/trainer/download.h>
#include <wick/data/formats/published.h>
#include <wick/dist/exchange.h>

namespace wick::trainer {

data::Dataset load_or_download(dist::Communicator& ranks, const std::string& name, const std::string& folder,
                               data::Split split, int64_t limit, const DownloadOptions& options) {
  std::optional<data::Dataset> set;
  std::string absence;
  dist::fail_together(ranks, [&] {
    try {
      set = data::load_dataset(name, folder, split, limit);
    } catch (const data::MissingFiles& missing) {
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
