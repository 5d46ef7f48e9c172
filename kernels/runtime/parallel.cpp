#include <pthread.h>
#include <sched.h>

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <string_view>

#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/deferred.h>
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

kernels::Isa supported_isa() {
  using kernels::Isa;
#if defined(WICK_EMULATE_AVX512)
  return Isa::avx512;
#elif defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
    return Isa::baseline;
  if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq") ||
      !__builtin_cpu_supports("avx512vl"))
    return Isa::avx2;
  // Intel's recent CPUs have the bfloat16 dot product too, but it is slower there than multiplying floats.
  return __builtin_cpu_supports("avx512bf16") && !__builtin_cpu_is("intel") ? Isa::avx512_bf16 : Isa::avx512;
#else
  return Isa::baseline;
#endif
}

kernels::Isa allowed_isa() {
  using kernels::Isa;
  const char* setting = std::getenv("WICK_MAX_ISA");
  const std::string_view name = setting == nullptr ? "" : setting;
  if (name == "baseline") return Isa::baseline;
  if (name == "avx2") return Isa::avx2;
  return name == "avx512" ? Isa::avx512 : Isa::avx512_bf16;
}

// A forked child has only the thread that forked, but GNU OpenMP would go on waiting for that thread's team.
// So the team is ended before each fork, and parent and child each start a new one when they need it. LLVM's
// OpenMP sees to this itself. Deferred work runs first, or both processes would do it.
void prepare_for_fork() {
  finish_deferred_work_quietly();
#ifndef __clang__
  omp_pause_resource_all(omp_pause_soft);
#endif
}

[[maybe_unused]] const int kForkHandler = pthread_atfork(prepare_for_fork, nullptr, nullptr);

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
  kernels::cpu_isa();  // If that throws, it had better be here than inside a parallel loop.
  omp_set_num_threads(count);
}

kernels::Isa kernels::cpu_isa() {
  static const Isa isa = [] {
    const Isa chosen = std::min(supported_isa(), allowed_isa());
    check(is_compiled(std::min(chosen, Isa::avx512)),
          "this wick was built with WICK_HOST_ONLY for other vector instructions than this CPU and "
          "WICK_MAX_ISA "
          "allow; build it again here");
    return chosen;
  }();
  return isa;
}

}  // namespace wick
