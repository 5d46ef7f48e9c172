// Each direction is one pass over the scores. Forward leaves each row's Normalizer for backward.
#include <wick/kernels/loops/cuda_last_block.h>
#include <wick/kernels/loss/formulas.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/kernels/softmax/cuda.h>

namespace wick::kernels {
namespace {

/// A team without a row gets the label that is ignored.
template <class Team>
__device__ int64_t label_of(const Classification& batch, const Team& team) {
  return team.has_row() ? batch.labels[team.row()] : batch.ignored_label;
}

template <class T>
__global__ void __launch_bounds__(kBlock)
    loss_kernel(Loss op, UsualTeams<T> teams, LossSums* partials, unsigned* arrivals) {
  const Classification& batch = op.batch;
  const bool smooths = batch.smoothing > 0;
  const bool ranks = op.loss_and_correct != nullptr;
  const auto score_at = [&](int64_t index) {
    return convert<float>(static_cast<const T*>(batch.scores)[index]);
  };
  LossSums all{};
  for_each_row(teams, [&](auto team) {
    const int64_t label = label_of(batch, team);
    const bool counted = counts(batch, label);
    if (!counted || !(batch.logits || smooths || ranks)) team.skip_row();
    const auto column = static_cast<int>(label);
    const float own = counted ? score_at(team.index(column)) : 0;
    // Smoothing needs the scores' mean. Measuring from one of them keeps its digits far from zero.
    const float origin = std::fabs(own) < INFINITY ? own : 0;
    RunningNormalizer running;
    float distances = 0;
    bool is_beaten = false;
    auto pass = team.passes([&](auto piece) { return piece.template of<T>(batch.scores); });
    pass([&]<int N>(RowPiece<N> piece, const auto& held) {
      const auto scores = held.unpack();
      running.add(scores);
      bool has_rival = false;
      for (int i = 0; i < N; ++i) {
        distances += scores[i] - origin;
        has_rival |= !(scores[i] < own);
      }
      if (!ranks || is_beaten || !has_rival) return;
      // Few packs get here, so the rules for ties and NaN cost the others nothing.
#pragma unroll 1
      for (int i = 0; i < N && !is_beaten; ++i)
        is_beaten = beats_label(score_at(piece.index + i), static_cast<int>(piece.column) + i, own, column);
    });
    const Normalizer normalize = batch.logits ? running.of_row(team) : Normalizer{};
    if (smooths) distances = team.reduce(distances);
    const bool is_right = ranks && team.reduce(is_beaten ? 1 : 0) == 0;
    if (!team.leads()) return;
    LossSums sums{};
    if (counted) {
      const float mean = normalize(origin) + distances / static_cast<float>(batch.classes);
      sums = {smoothed_loss(batch, normalize(own), mean), is_right ? 1 : 0, 1};
    }
    store_row(op, team.row(), label, normalize, sums);
    all = all + sums;
  });
  if (grid_reduce(all, partials, arrivals) && threadIdx.x == 0) finish(op, all);
}

template <class T>
__global__ void __launch_bounds__(kBlock) loss_gradient_kernel(LossGradient op, UsualTeams<T> teams) {
  const Classification& batch = op.batch;
  for_each_row(teams, [&](const auto& team) {
    const int64_t label = label_of(batch, team);
    const bool counted = counts(batch, label);
    const bool reads = counted && batch.logits;
    const ScoreGradient gradient = counted ? ScoreGradient::of(op, team.row(), label) : ScoreGradient{};
    // Scores that aren't read count as 0, and an infinite largest one makes their probabilities 0.
    const Normalizer normalize = reads ? stored_normalizer(batch, team.row()) : Normalizer{INFINITY};
    auto pass = team.passes([&]<int N>(RowPiece<N> piece) {
      return reads ? piece.template of<T>(batch.scores) : Stored<T, N>{};
    });
    pass([&]<int N>(RowPiece<N> piece, const auto& held) {
      auto values = held.unpack();
      for (int i = 0; i < N; ++i)
        values[i] =
            gradient(normalize.probability(values[i], DecayFor<T>()), static_cast<int>(piece.column) + i);
      piece.template put<T>(op.score_gradient, values);
    });
  });
}

RowLayout layout_of(const Classification& batch) {
  return RowLayout::strided(batch.rows, batch.classes, batch.stride);
}

}  // namespace

void Loss::cuda(const Stream& stream) const {
  with_floating_type(batch.dtype, [&]<class T>() {
    const UsualTeams<T> teams(layout_of(batch), common_phase<T>({batch.scores}));
    const Buffer partials(teams.blocks() * sizeof(LossSums), Device::cuda);
    launch(loss_kernel<T>, teams.blocks(), kBlock, 0, stream, *this, teams, partials.data<LossSums>(),
           arrival_counters());
  });
}

void LossGradient::cuda(const Stream& stream) const {
  with_floating_type(batch.dtype, [&]<class T>() {
    const UsualTeams<T> teams(layout_of(batch), common_phase<T>({batch.scores, score_gradient}));
    launch(loss_gradient_kernel<T>, teams.blocks(), kBlock, 0, stream, *this, teams);
  });
}

}  // namespace wick::kernels
