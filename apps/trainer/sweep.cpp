#include <fmt/core.h>

#include <algorithm>

#include <wick/apps/trainer/run_folder.h>
#include <wick/apps/trainer/source.h>
#include <wick/apps/trainer/sweep.h>
#include <wick/apps/trainer/training.h>
#include <wick/config.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

/// A test set that doesn't fit would show only after the first epoch, or not at all.
void check_splits(const data::Dataset& train, const data::Dataset& test) {
  const auto image_shape = [](const data::Dataset& set) {
    const Shape shape = set.shape();
    return Shape(shape.begin() + 1, shape.end());
  };
  check(image_shape(train) == image_shape(test), "the training images are {}, but the test images are {}",
        image_shape(train), image_shape(test));
  // Unnamed classes end at the largest label, so a test set may have fewer.
  const auto odd = std::ranges::mismatch(test.classes(), train.classes()).in1;
  if (odd != test.classes().end()) {
    fail("the test set's class {} is \"{}\", but the training set's is not", odd - test.classes().begin(),
         *odd);
  }
}

/// The flags of one scope, named as a message should name them.
std::vector<dist::Setting> settings_of(const Invocation& job, Scope scope) {
  std::vector<dist::Setting> settings;
  for (const FlagValue& flag : job.flags) {
    if (flag.scope == scope) settings.push_back({"--" + flag.name, flag.given ? flag.text() : "not given"});
  }
  return settings;
}

/// Checks that the ranks agree, and returns the part of a run's identity that all runs of the job share.
std::vector<dist::Setting> compare_ranks(const Invocation& job, const data::Dataset& train,
                                         const data::Dataset& test) {
  dist::require_same(*job.ranks, {{"app", job.program}, {"wick's version", WICK_VERSION}}, "program");
  dist::require_same(*job.ranks, settings_of(job, Scope::job));
  std::vector<dist::Setting> identity = settings_of(job, Scope::run);
  dist::require_same(*job.ranks, identity);
  const std::vector<dist::Setting> data = {{"training set", describe(train)}, {"test set", describe(test)}};
  dist::require_same(*job.ranks, data, "data");

  identity.insert(identity.begin(), {"app", job.program});
  identity.insert(identity.end(), data.begin(), data.end());
  return identity;
}

/// Rank 0's choice, since its clock and its disk name a new one.
std::string agree_on_folder(const Invocation& job) {
  std::string folder = job.settings.out;
  dist::fail_together(*job.ranks, [&] {
    std::string stem = "runs/" + job.program;
    std::ranges::replace(stem, ' ', '-');
    if (job.leads() && folder.empty()) folder = make_new_folder(stem);
  });
  return dist::broadcast_text(*job.ranks, folder);
}

}  // namespace

void sweep(const Invocation& job, const Recipe& recipe) {
  const Settings& settings = job.settings;
  const data::Dataset train_set = read_data(job, recipe, data::Split::train).to(job.device);
  const data::Dataset test_set = read_data(job, recipe, data::Split::test).to(job.device);
  dist::fail_together(*job.ranks, [&] { check_splits(train_set, test_set); });
  const std::vector<dist::Setting> identity = compare_ranks(job, train_set, test_set);
  const std::string folder = agree_on_folder(job);

  std::vector<Run> runs;
  for (const int64_t batch_size : settings.batch_sizes) {
    for (const double lr : settings.rates) {
      Run run{job, recipe, train_set, test_set, batch_size, lr, folder, identity};
      run.identity.push_back({"global batch", std::to_string(run.global_batch())});
      run.identity.push_back({"--lr", fmt::format("{}", lr)});
      // By the global batch, so that another number of ranks finds the same runs.
      if (settings.batch_sizes.size() * settings.rates.size() > 1) {
        run.folder += fmt::format("/batch{}-lr{}", run.global_batch(), lr);
      }
      runs.push_back(std::move(run));
    }
  }

  // Better now than after hours of the earlier runs.
  dist::fail_together(*job.ranks, [&] {
    if (!job.leads() || settings.resume || settings.overwrite) return;
    for (const Run& run : runs) {
      check(!holds_a_run(run.folder),
            "{} already holds a run; add --resume or --overwrite, or name another --out", run.folder);
    }
  });
  for (const Run& run : runs) {
    if (train(run) == Outcome::stopped) return;
    empty_cache();  // The next run's tensors may have other sizes.
  }
}

}  // namespace wick::trainer
