#include <wick/kernels/loops/cuda_last_block.h>
#include <wick/kernels/optimizer/formulas.h>
#include <wick/kernels/runtime/memory.h>

namespace wick::kernels {
namespace {

constexpr int kWidth = kPackSize<float>;
constexpr int kRounds = Segment::kMaxLength / (kBlock * kWidth);
static_assert(kRounds * kBlock * kWidth == Segment::kMaxLength && Segment::kGranule % kWidth == 0);

/// Calls `body(round, index)` for each of this thread's packs in its block's segment.
template <class Body>
__device__ void for_packs(const Segment& segment, Body body) {
  for (int round = 0; round < kRounds; ++round) {
    const int start = (round * kBlock + static_cast<int>(threadIdx.x)) * kWidth;
    if (start < segment.length) body(round, start);
  }
}

__global__ void store_words(StoreWords op) { op.to[threadIdx.x] = op.words[threadIdx.x]; }

// The blocks share the sum. The last one to end decides, and its threads then share the parameters.
__global__ void prepare_update(PrepareUpdate op, double* partials, unsigned* arrivals) {
  if (sums_squares(op)) {
    double sum = 0;
    // Without segments there is only one block.
    for (int rank = static_cast<int>(threadIdx.x); rank < op.ranks; rank += kBlock)
      sum += op.ranks_squares[rank];
    for (int segment = static_cast<int>(blockIdx.x); segment < op.segment_count; segment += gridDim.x) {
      Pack<float, kWidth> held[kRounds] = {};
      const Segment own = op.segments[segment];
      for_packs(own, [&](int round, int index) { held[round] = load<kWidth>(own.gradients + index); });
      for (const auto& pack : held) {
        for (const double value : pack.values) sum += value * value;
      }
    }
    if (!grid_reduce(sum, partials, arrivals)) return;
    if (threadIdx.x == 0) use_squares(op, sum);
    __syncthreads();
  }
  if (skips(op.decision)) return;
  for (int i = static_cast<int>(threadIdx.x); i < op.member_count; i += kBlock)
    count_update(op, op.members[i]);
}

template <class Formula>
__device__ void update_segment(const Segment& segment, Formula formula, Decision decision) {
  // All loads come before any store, which might alias them, so that they are in flight together.
  struct {
    Pack<float, kWidth> weight, gradient, first, second;
  } held[kRounds] = {};
  for_packs(segment, [&](int round, int index) {
    held[round].weight = load<kWidth>(segment.weights + index);
    held[round].gradient = load<kWidth>(segment.gradients + index);
    if (Formula::kStates > 0) held[round].first = load<kWidth>(segment.first + index);
    if (Formula::kStates > 1) held[round].second = load<kWidth>(segment.second + index);
  });
  for_packs(segment, [&](int round, int index) {
    auto& [weight, gradient, first, second] = held[round];
    for (int i = 0; i < kWidth; ++i) formula(weight[i], adjusted(gradient[i], decision), first[i], second[i]);
    store(segment.weights + index, weight);
    if (Formula::kStates > 0) store(segment.first + index, first);
    if (Formula::kStates > 1) store(segment.second + index, second);
    if (!changes_gradients(decision)) return;
    for (int i = 0; i < kWidth; ++i) gradient[i] = written_back(gradient[i], decision);
    store(segment.gradients + index, gradient);
  });
}

// A block has one parameter, so the choice of formula never divides a warp.
__global__ void update(Update op) {
  const Segment segment = op.segments[blockIdx.x];
  with_formula(op, segment.member,
               [&](auto formula, Decision decision) { update_segment(segment, formula, decision); });
}

template <int N>
__device__ void average_run(const AveragedRun& run, AverageFormula formula) {
  struct Loaded {
    Pack<float, N> weight, average;
  };
  for_each_in_flight<kRounds>(
      static_cast<int>(threadIdx.x) * N, static_cast<int>(run.length), kBlock * N,
      [&](int index) { return Loaded{load<N>(run.weights + index), load<N>(run.averages + index)}; },
      [&](int index, Loaded loaded) {
        for (int i = 0; i < N; ++i) loaded.average[i] = formula(loaded.average[i], loaded.weight[i]);
        store(run.averages + index, loaded.average);
      });
}

__global__ void __launch_bounds__(kBlock) update_averages(UpdateAverages op) {
  const AveragedRun run = op.runs[blockIdx.x];
  const auto addresses = reinterpret_cast<uintptr_t>(run.weights) | reinterpret_cast<uintptr_t>(run.averages);
  const bool wide = addresses % 16 == 0 && run.length % kWidth == 0;
  wide ? average_run<kWidth>(run, AverageFormula(op)) : average_run<1>(run, AverageFormula(op));
}

}  // namespace

void StoreWords::cuda(const Stream& stream) const {
  if (count > 0) launch(store_words, 1, count, 0, stream, *this);
}

void PrepareUpdate::cuda(const Stream& stream) const {
  // The same on every GPU, since all ranks must round the norm alike for their weights to stay the same.
  const int blocks = sums_squares(*this) ? std::clamp(segment_count, 1, 1024) : 1;
  const Buffer partials(blocks > 1 ? blocks * sizeof(double) : 0, Device::cuda);
  launch(prepare_update, blocks, kBlock, 0, stream, *this, partials.data<double>(), arrival_counters());
}

void Update::cuda(const Stream& stream) const {
  if (segment_count > 0) launch(update, segment_count, kBlock, 0, stream, *this);
}

void UpdateAverages::cuda(const Stream& stream) const {
  if (run_count > 0) launch(update_averages, run_count, kBlock, 0, stream, *this);
}

}  // namespace wick::kernels
