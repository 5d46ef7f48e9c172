#include <fmt/ranges.h>
#include <unistd.h>

#include <climits>
#include <set>

#include <wick/apps/tool/commands.h>
#include <wick/apps/tool/doctor/checks.h>
#include <wick/apps/tool/doctor/libraries.h>
#include <wick/apps/trainer/cli/common_flags.h>
#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/cli/program.h>
#include <wick/config.h>
#include <wick/core/profiler.h>
#include <wick/dist/exchange.h>
#include <wick/dist/host.h>
#include <wick/kernels/runtime/check.h>

namespace wick::tool {
namespace {

std::string describe_build() {
  const auto yes = [](bool has) { return has ? "yes" : "no"; };
  return fmt::format("wick {}\n  a {} build by {}\n  CUDA: {}, NCCL: {}, MPI: {}\n", WICK_VERSION,
                     WICK_BUILD_TYPE, WICK_COMPILER, WICK_HAS_CUDA ? WICK_CUDA_TARGETS : "no",
                     yes(WICK_HAS_NCCL), yes(WICK_HAS_MPI));
}

std::string describe_libraries() {
  std::string text;
  for (const auto& [name, version, file] : loaded_libraries())
    text += fmt::format("  {:14}{:18} {}\n", name, version, file);
  return text;
}

std::string describe_rank(const trainer::Invocation& job) {
  std::string text = fmt::format("  {}: {} of {} cores", dist::own_name(job.ranks->rank()), num_threads(),
                                 available_cores());
  if (job.device == Device::cuda) {
    const GpuInfo& gpu = gpu_info();
    return text + fmt::format("; GPU {} of {}: {}, sm_{}, {} multiprocessors, {} MiB\n", job.gpu,
                              cuda_device_count(), gpu.name, gpu.capability, gpu.multiprocessors,
                              gpu.memory_bytes >> 20);
  }
  return text +
         (cuda_available() ? "; its GPU isn't used\n" : "; no GPU: " + cuda_unavailable_reason() + "\n");
}

/// Hosts whose libraries differ are a common cause of trouble, so each other set is shown too.
void print_setup(const trainer::Invocation& job) {
  const std::vector<std::string> libraries = dist::all_gather_text(*job.ranks, describe_libraries());
  const std::vector<std::string> ranks = dist::all_gather_text(*job.ranks, describe_rank(job));
  if (!job.leads()) return;
  fmt::print("{}", describe_build());
  std::set<std::string> shown;
  for (size_t rank = 0; rank < libraries.size(); ++rank) {
    if (!shown.insert(libraries[rank]).second) continue;
    fmt::print("Libraries{}\n{}", rank == 0 ? "" : fmt::format(" of rank {}, which differ", rank),
               libraries[rank]);
  }
  fmt::print("Ranks\n{}", fmt::join(ranks, ""));
}

/// A collective that prints the check's line, and returns whether it passed on all ranks.
bool passes(const trainer::Invocation& job, const Check& check, bool verbose) {
  std::string failure;
  std::set<std::string> kernels;
  try {
    Profiler profiler({.repeat = 1}, [&](const Profile& profile) {
      for (const Profile::Span& span : profile.spans) {
        if (span.on_gpu == (job.device == Device::cuda)) kernels.insert(span.name);
      }
    });
    check.run();
    profiler.step();
  } catch (const Error& error) {
    failure = error.what();
  }
  std::string remark = verbose ? fmt::format(" ({})", fmt::join(kernels, ", ")) : "";
  bool passed = true;
  try {
    dist::fail_together(*job.ranks, [&] { wick::check(failure.empty(), "{}", failure); });
  } catch (const dist::SharedError& error) {
    remark = fmt::format(": {}", error.what());
    passed = false;
  }
  if (job.leads()) fmt::print("  {:8}{}{}\n", passed ? "ok" : "FAILED", check.name, remark);
  return passed;
}

}  // namespace

int doctor(int argc, const char* const* argv) {
  trainer::Settings settings{.timeout = 60};
  bool verbose = false;
  const trainer::Program program{
      "wick doctor",
      "Describes this build, its libraries and its devices, and checks each kernel and collective.", settings,
      trainer::join_flags(
          {{{"--verbose", &verbose, "Names the kernels that each check ran"}},
           common_flags(settings, {"--device", "--gpu-ids", "--threads", "--nproc", "--timeout"})})};

  return program.run(argc, argv, [&](const trainer::Invocation& job) {
    print_setup(job);
    int failures = 0;
    const auto run_all = [&](const char* heading, const std::vector<Check>& checks) {
      if (job.leads()) fmt::print("{}\n", heading);
      for (const Check& check : checks) failures += passes(job, check, verbose) ? 0 : 1;
    };
    run_all(job.device == Device::cuda ? "Kernels on the GPU" : "Kernels on the CPU",
            kernel_checks(job.device));
    run_all(job.ranks->size() > 1 ? "Collectives" : "Collectives (the others need --nproc or mpirun)",
            collective_checks(job));
    if (failures > 0) throw dist::SharedError(fmt::format("{} of the checks failed", failures));
    if (job.leads()) fmt::print("All checks passed\n");
  });
}

}  // namespace wick::tool
