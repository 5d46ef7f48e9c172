#include <future>
#include <thread>

#include <wick/apps/trainer/datasets/data_folder.h>
#include <wick/apps/trainer/datasets/shared_download.h>
#include <wick/apps/trainer/hub/repository.h>
#include <wick/apps/trainer/support/paths.h>
#include <wick/apps/trainer/support/signals.h>
#include <wick/dist/exchange.h>

namespace wick::trainer {
namespace {

constexpr std::chrono::milliseconds kPoll(50);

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

void on_each_host(dist::Communicator& ranks, const std::function<void(const std::atomic<bool>&)>& work) {
  // Rank 0 goes first, so that hosts that share its file system find the files there.
  for (const bool mine : {ranks.rank() == 0, ranks.rank() > 0 && ranks.local_rank() == 0})
    wait_out(ranks, mine, work);
}

}  // namespace

void download(dist::Communicator& ranks, const std::vector<RemoteFile>& files, const std::string& folder,
              const DownloadOptions& options) {
  on_each_host(ranks, [&](const std::atomic<bool>& cancelled) {
    fetch_missing(files, folder.empty() ? "." : folder, options, cancelled);
  });
}

std::string download_on_each_host(dist::Communicator& ranks, const std::string& source, bool no_download) {
  if (!is_hub_name(source) || exists(source)) return source;
  std::string folder;
  on_each_host(ranks, [&](const std::atomic<bool>& cancelled) {
    folder = download_model(source, {.offline = no_download, .cancelled = &cancelled});
  });
  dist::fail_together(ranks, [&] {
    if (folder.empty()) folder = download_model(source, {.offline = true, .quiet = true});
  });
  return folder;
}

}  // namespace wick::trainer
