#pragma once

#include <omp.h>

#include <algorithm>
#include <cstdint>

#include <wick/kernels/runtime/device.h>

// Tells the compiler that the next loop's iterations don't depend on each other, even where an output is an
// input. `omp simd` would too, but makes GCC keep the loop's structs in memory.
#ifdef __clang__
#define WICK_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define WICK_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace wick::kernels {

/// The widest vector instructions that CPU kernels may use. WICK_MAX_ISA lowers it to one of these names.
enum class Isa : uint8_t { baseline, avx2, avx512, avx512_bf16 };
Isa cpu_isa();

/// A build has each kernel for all three widths, unless it is only for the CPU that builds it.
constexpr bool is_compiled([[maybe_unused]] Isa isa) {
#ifdef WICK_ONLY_ISA
  return isa == Isa::WICK_ONLY_ISA;
#else
  return true;
#endif
}

#define WICK_AVX2 "avx2,fma,f16c,bmi2"
// With this macro, a CPU with AVX2 runs the kernels as they are shaped for AVX-512, slowly, to test them.
#ifdef WICK_EMULATE_AVX512
#define WICK_AVX512 WICK_AVX2
#else
#define WICK_AVX512 "avx512f,avx512bw,avx512dq,avx512vl," WICK_AVX2
#endif

namespace detail {

// `flatten` inlines the body and all that it calls, so each of these is the whole kernel compiled for one
// instruction set. The body comes by value, so that the compiler knows that no store changes its captures.
template <class Body, class... Args>
[[gnu::flatten, gnu::noinline]] void with_baseline(Body body, Args... args) {
  body(args...);
}

#ifdef __x86_64__
template <class Body, class... Args>
[[gnu::flatten, gnu::target(WICK_AVX2)]] void with_avx2(Body body, Args... args) {
  body(args...);
}

template <class Body, class... Args>
[[gnu::flatten, gnu::target(WICK_AVX512)]] void with_avx512(Body body, Args... args) {
  body(args...);
}
#endif

}  // namespace detail

/// Calls `body(args...)`, compiled for this CPU's vector instructions. Capture by value.
template <class Body, class... Args>
void vectorized(const Body& body, Args... args) {
#ifdef __x86_64__
  if constexpr (is_compiled(Isa::avx512)) {
    if (cpu_isa() >= Isa::avx512) return detail::with_avx512(body, args...);
  }
  if constexpr (is_compiled(Isa::avx2)) {
    if (cpu_isa() == Isa::avx2) return detail::with_avx2(body, args...);
  }
#endif
  if constexpr (is_compiled(Isa::baseline)) detail::with_baseline(body, args...);
}

/// One thread's part of a loop.
struct Share {
  int64_t begin, end;
  int index;  ///< Below share_count(), for picking a row of partial results.
};

/// Into how many shares a loop is cut, given about how many elements each of its items touches.
inline int share_count(int64_t items, int64_t item_cost) {
  constexpr int64_t worth_a_thread = 16384;
  const int64_t most = std::max<int64_t>(1, std::min<int64_t>(items, num_threads()));
  return static_cast<int>(std::clamp<int64_t>(items * item_cost / worth_a_thread, 1, most));
}

/// Calls `body(share)` for each of `shares` even parts of [0, items), on as many threads as OpenMP grants.
/// The body must not throw.
template <class Body>
void for_each_share(int64_t items, int shares, const Body& body) {
  const auto run = [&](int index) __attribute__((noinline)) {
    body(Share{items * index / shares, items * (index + 1) / shares, index});
  };
  if (shares == 1) return run(0);  // Even a team of one would cost a system call.
#pragma omp parallel for schedule(static)
  for (int index = 0; index < shares; ++index) run(index);
}

/// The same, with the body compiled for each instruction set. The cut depends only on the arguments and the
/// number of threads, so sums repeat.
template <class Body>
void parallel_for(int64_t items, int64_t item_cost, const Body& body) {
  for_each_share(items, share_count(items, item_cost), [&](Share share) { vectorized(body, share); });
}

}  // namespace wick::kernels
