#include <sched.h>

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <string_view>

#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/parallel.h>

namespace wick {
namespace {

/// The cores' worth of time that the cgroup allows, in either version's files; 0 without a limit.
int cgroup_cores() {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? static_cast<int>(std::ceil(quota / period)) : 0;
}

kernels::Isa detect_isa() {
#ifdef __x86_64__
  const char* setting = std::getenv("WICK_MAX_ISA");
  const std::string_view limit = setting == nullptr ? "" : setting;
  const bool avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  if (avx2 && limit != "baseline")
    return avx512 && limit != "avx2" ? kernels::Isa::avx512 : kernels::Isa::avx2;
#endif
  return kernels::Isa::baseline;
}

}  // namespace

int available_cores() {
  cpu_set_t mask;
  const int cores = sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : omp_get_num_procs();
  const int quota = cgroup_cores();
  return quota > 0 ? std::min(cores, quota) : cores;
}

int num_threads() { return omp_get_max_threads(); }

void set_num_threads(int count) {
  check(count > 0, "set_num_threads: the count must be at least 1, but is {}", count);
  omp_set_num_threads(count);
}

kernels::Isa kernels::cpu_isa() {
  static const Isa isa = detect_isa();
  return isa;
}

}  // namespace wick
