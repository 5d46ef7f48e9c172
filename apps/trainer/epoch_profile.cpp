#include <wick/apps/trainer/epoch_profile.h>
#include <wick/apps/trainer/run_folder.h>

namespace wick::trainer {

EpochProfile::EpochProfile(const Run& run, std::function<void(const std::string&)> print_table)
    : run_(run), print_table_(std::move(print_table)) {
  if (!run.job.settings.profile) return;
  profiler_.emplace(ProfileSchedule{.wait = 1, .warmup = 1, .active = 1, .repeat = 1},
                    [this](const Profile& profile) { report(profile); });
}

std::function<void()> EpochProfile::after_batch() {
  if (!profiler_ || reported_) return {};
  return [this] {
    run_.job.ranks->synchronize(run_.job.device);  // The profiler's own wait has no deadline.
    profiler_->step();
  };
}

void EpochProfile::report(const Profile& profile) {
  reported_ = true;
  const int rank = run_.job.ranks->rank();
  save_trace(run_.folder, rank, profile.chrome_trace(rank));
  print_table_(profile.table());
}

}  // namespace wick::trainer
