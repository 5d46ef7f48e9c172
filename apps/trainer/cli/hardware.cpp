#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>

#include <wick/apps/trainer/cli/hardware.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/dist/exchange.h>
#include <wick/dist/host.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/layers/sequential.h>

namespace wick::trainer {
namespace {

cpu_set_t cores_of(pid_t process) {
  cpu_set_t cores;
  if (sched_getaffinity(process, sizeof(cores), &cores) != 0) CPU_ZERO(&cores);
  return cores;
}

struct CoreShare {
  int own;         ///< This rank's.
  int used, idle;  ///< Those that the launcher gave to this host's ranks, and those that it kept from them.
};

/// Ranks that may run on the same cores share them evenly, and all of a host's share its cgroup's quota.
CoreShare share_cores(dist::Communicator& ranks) {
  const cpu_set_t own = cores_of(0);
  cpu_set_t used = own;
  int sharers = 0;
  for (const std::string& bytes :
       dist::gather_on_host(ranks, {reinterpret_cast<const char*>(&own), sizeof(own)})) {
    cpu_set_t theirs;
    std::memcpy(&theirs, bytes.data(), sizeof(theirs));
    CPU_OR(&used, &used, &theirs);
    CPU_AND(&theirs, &theirs, &own);
    if (CPU_COUNT(&theirs) > 0) ++sharers;
  }
  if (sharers == 0 || available_cores() < CPU_COUNT(&own)) sharers = ranks.local_size();
  const cpu_set_t offered = std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr ? cores_of(getppid()) : used;
  return {std::max(1, available_cores() / sharers), CPU_COUNT(&used), CPU_COUNT(&offered) - CPU_COUNT(&used)};
}

int choose_gpu(const Settings& settings, const dist::Communicator& ranks,
               const std::vector<std::string>& visible) {
  if (settings.gpu_ids.empty() && ranks.size() == 1) {
    context().use_gpu();  // A host program may have chosen one.
    return context().gpu_index();
  }
  if (settings.gpu_ids.empty()) return dist::own_gpu(visible, ranks.local_rank());
  check(std::ssize(settings.gpu_ids) >= ranks.local_size(),
        "this host has {} ranks, but --gpu-ids names only {}; each rank needs a GPU of its own",
        ranks.local_size(), settings.gpu_ids.size());
  return static_cast<int>(settings.gpu_ids[ranks.local_rank()]);
}

/// Returns the device's description.
std::string choose_device(Settings& settings, Job& job) {
  const bool on_cpu = settings.no_cuda || settings.device == "cpu";
  const bool chooses_gpu = !on_cpu && settings.gpu_ids.empty();
  const std::vector<std::string> visible =
      dist::gather_on_host(*job.ranks, chooses_gpu ? dist::visible_gpus() : "");

  std::string description = "the CPU";
  dist::fail_together(*job.ranks, [&] {
    if (on_cpu) return;
    if (const std::string reason = cuda_unavailable_reason(); !reason.empty()) {
      check(settings.device == "auto", "--device cuda can't be used: {}", reason);
      description += fmt::format(", since CUDA can't be used ({})", reason);
      return;
    }
    job.device = Device::cuda;
    job.gpu = choose_gpu(settings, *job.ranks, visible);
    set_cuda_device(job.gpu);
    description = fmt::format("GPU {} ({}){}", job.gpu, gpu_info().name,
                              settings.device == "auto" ? ", since CUDA is available" : "");
  });
  settings.device = to_string(job.device);
  return description;
}

void choose_precision(Settings& settings, Job& job) {
  if (settings.amp) settings.precision = job.device == Device::cuda ? "fp16" : "bf16";
  if (settings.precision.empty() && job.device == Device::cuda) settings.precision = settings.gpu_precision;
  if (settings.precision.empty()) settings.precision = "fp32";
  job.precision = precision_named(settings.precision);
}

std::string counted(int64_t count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

/// A collective that gives a line such as "On 2 hosts, over MPI and NCCL: alpha has rank 0 (GPU 0), 1 (GPU
/// 1); ...".
std::string describe_hosts(const Job& job) {
  const std::string own = std::to_string(job.ranks->rank()) +
                          (job.device == Device::cuda ? fmt::format(" (GPU {})", job.gpu) : "");
  std::map<std::string, std::string> hosts;
  for (const std::string& text : dist::all_gather_text(*job.ranks, dist::host_name() + "/" + own)) {
    std::string& ranks = hosts[text.substr(0, text.rfind('/'))];
    ranks += (ranks.empty() ? "" : ", ") + text.substr(text.rfind('/') + 1);
  }
  std::string line = fmt::format("On {}, over {}{}:", counted(std::ssize(hosts), "host"),
                                 job.ranks->transport(), job.device == Device::cuda ? " and NCCL" : "");
  for (const auto& [host, ranks] : hosts) line += fmt::format(" {} has rank {};", printable(host), ranks);
  line.pop_back();
  return line;
}

}  // namespace

DType precision_named(const std::string& name) {
  return name == "fp16" ? DType::float16 : name == "bf16" ? DType::bfloat16 : DType::float32;
}

std::vector<std::string> choose_hardware(Settings& settings, Job& job) {
  const std::string device = choose_device(settings, job);
  choose_precision(settings, job);
  math_settings() = {.deterministic = settings.deterministic, .benchmark = settings.cudnn_benchmark};
  nn::set_fusion(!settings.no_fusion);

  const CoreShare cores = share_cores(*job.ranks);
  if (settings.threads == 0)
    settings.threads = std::getenv("OMP_NUM_THREADS") != nullptr ? num_threads() : cores.own;
  set_num_threads(static_cast<int>(settings.threads));

  std::vector<std::string> lines = {fmt::format("Training on {}: {} with {}, in {}", device,
                                                counted(job.ranks->size(), "rank"),
                                                counted(settings.threads, "thread"), settings.precision)};
  if (job.ranks->size() > 1) lines.push_back(describe_hosts(job));
  if (job.device == Device::cpu && cores.idle > 0) {
    lines.push_back(
        fmt::format("mpirun pinned this host's ranks to {} and left {} idle; --bind-to none uses all",
                    counted(cores.used, "core"), cores.idle));
  }
  return lines;
}

}  // namespace wick::trainer
