#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include <array>
#include <cstring>
#include <numeric>

#include <wick/kernels/optimizer/formulas.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/kernels/runtime/parallel.h>

namespace wick::kernels {
namespace {

/// For a scope, makes this thread treat subnormal numbers as zero. The running average of a gradient that
/// stays zero decays into them and sticks there, and x86 processors take a slow path for each.
class FlushSubnormals {
#ifdef __x86_64__
 public:
  FlushSubnormals() { _mm_setcsr(saved_ | kFlushResults | kFlushOperands); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

 private:
  static constexpr unsigned kFlushResults = 0x8000, kFlushOperands = 0x40;
  unsigned saved_ = _mm_getcsr();
#endif
};

template <class Formula>
void update_segment(const Segment segment, const Formula formula, Decision decision) {
#pragma omp simd
  for (int64_t i = 0; i < segment.length; ++i) {
    formula(segment.weights[i], adjusted(segment.gradients[i], decision), segment.first[i],
            segment.second[i]);
  }
  if (!changes_gradients(decision)) return;
#pragma omp simd
  for (int64_t i = 0; i < segment.length; ++i)
    segment.gradients[i] = written_back(segment.gradients[i], decision);
}

double sum_squares(const float* values, int64_t length) {
  // A sum for each lane fixes the order of additions, whatever the vectors' width.
  std::array<double, Segment::kGranule> lanes = {};
  for (int64_t start = 0; start < length; start += Segment::kGranule) {
#pragma omp simd
    for (int lane = 0; lane < Segment::kGranule; ++lane) {
      const double value = values[start + lane];
      lanes[lane] += value * value;
    }
  }
  return std::accumulate(lanes.begin(), lanes.end(), 0.0);
}

}  // namespace

void StoreWords::cpu() const { std::memcpy(to, words, count * sizeof(uint64_t)); }

void PrepareUpdate::cpu() const {
  if (sums_squares(*this)) {
    const Buffer scratch(segment_count * sizeof(double), Device::cpu);
    auto* sums = scratch.data<double>();
    parallel_for(segment_count, Segment::kMaxLength, [*this, sums](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i) {
        sums[i] = sum_squares(segments[i].gradients, segments[i].length);
      }
    });
    const double of_ranks = std::accumulate(ranks_squares, ranks_squares + ranks, 0.0);
    use_squares(*this, std::accumulate(sums, sums + segment_count, of_ranks));
  }
  if (skips(decision)) return;
  for (int i = 0; i < member_count; ++i) count_update(*this, members[i]);
}

void Update::cpu() const {
  parallel_for(segment_count, Segment::kMaxLength, [*this](Share share) {
    [[maybe_unused]] const FlushSubnormals flush;
    for (int64_t i = share.begin; i < share.end; ++i) {
      with_formula(*this, segments[i].member,
                   [&](auto formula, Decision decision) { update_segment(segments[i], formula, decision); });
    }
  });
}

void UpdateAverages::cpu() const {
  parallel_for(run_count, AveragedRun::kMaxLength,
               [all = runs, formula = AverageFormula(*this)](Share share) {
                 for (int64_t index = share.begin; index < share.end; ++index) {
                   const AveragedRun run = all[index];
#pragma omp simd
                   for (int64_t i = 0; i < run.length; ++i)
                     run.averages[i] = formula(run.averages[i], run.weights[i]);
                 }
               });
}

}  // namespace wick::kernels
