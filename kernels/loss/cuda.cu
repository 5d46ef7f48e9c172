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

/// What a pass over a row gathers for its loss.
struct RowLoss {
  /// Smoothing needs the scores' mean. Measuring from one of them keeps its digits far from zero.
  __device__ explicit RowLoss(float own_score)
      : own(own_score), origin(std::fabs(own) < INFINITY ? own : 0) {}

  template <int N>
  __device__ void add(const Pack<float, N>& scores) {
    running.add(scores);
    for (int i = 0; i < N; ++i) distances += scores[i] - origin;
  }

  /// All of a team's members call this together.
  template <class Team>
  __device__ Normalizer join(const Classification& batch, const Team& team) {
    if (batch.smoothing > 0) distances = team.reduce(distances);
    return batch.logits ? running.of_row(team) : Normalizer{};
  }

  __device__ float value(const Classification& batch, const Normalizer& normalize) const {
    return smoothed_loss(batch, normalize(own),
                         normalize(origin) + distances / static_cast<float>(batch.classes));
  }

  float own, origin, distances = 0;
  RunningNormalizer running;
};

/// Stores the gradients of some scores.
template <class T, int N>
__device__ void put_gradients(void* to, RowPiece<N> piece, Pack<float, N> scores, const Normalizer& normalize,
                              const ScoreGradient& gradient) {
  for (int i = 0; i < N; ++i)
    scores[i] = gradient(normalize.probability(scores[i], DecayFor<T>()), static_cast<int>(piece.column) + i);
  piece.template put<T>(to, scores);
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
    RowLoss loss(own);
    bool is_beaten = false;
    auto pass = team.passes([&](auto piece) { return piece.template of<T>(batch.scores); });
    pass([&]<int N>(RowPiece<N> piece, const auto& held) {
      const auto scores = held.unpack();
      loss.add(scores);
      bool has_rival = false;
      for (int i = 0; i < N; ++i) has_rival |= !(scores[i] < own);
      if (!ranks || is_beaten || !has_rival) return;
      // Few packs get here, so the rules for ties and NaN cost the others nothing.
#pragma unroll 1
      for (int i = 0; i < N && !is_beaten; ++i)
        is_beaten = beats_label(score_at(piece.index + i), static_cast<int>(piece.column) + i, own, column);
    });
    const Normalizer normalize = loss.join(batch, team);
    const bool is_right = ranks && team.reduce(is_beaten ? 1 : 0) == 0;
    if (!team.leads()) return;
    const LossSums sums = counted ? LossSums{loss.value(batch, normalize), is_right ? 1 : 0, 1} : LossSums{};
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
      put_gradients<T>(op.score_gradient, piece, held.unpack(), normalize, gradient);
    });
  });
}

/// A thread writes only the pieces that it has read itself, and the label's score is read before the team
/// first meets. A row that doesn't count is read as zeros, and its gradients are multiplied by 0.
template <class T>
__global__ void __launch_bounds__(kBlock) loss_in_place_kernel(LossInPlace op, UsualTeams<T> teams) {
  const Classification& batch = op.batch;
  for_each_row(teams, [&](const auto& team) {
    const int64_t label = label_of(batch, team);
    const bool counted = counts(batch, label);
    RowLoss loss(counted ? convert<float>(static_cast<const T*>(batch.scores)[team.index(label)]) : 0);
    auto pass = team.passes([&]<int N>(RowPiece<N> piece) {
      return counted ? piece.template of<T>(batch.scores) : Stored<T, N>{};
    });
    pass([&](auto /*piece*/, const auto& held) { loss.add(held.unpack()); });
    const Normalizer normalize = loss.join(batch, team);
    if (team.leads()) {
      check_label(batch, label, op.fault);
      op.each[team.row()] = counted ? loss.value(batch, normalize) : 0;
    }
    if (op.gradient == nullptr) return;
    const ScoreGradient gradient = counted ? ScoreGradient::of(op, team.row(), label) : ScoreGradient{};
    pass([&](auto piece, const auto& held) {
      put_gradients<T>(op.gradient, piece, held.unpack(), normalize, gradient);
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

void LossInPlace::cuda(const Stream& stream) const {
  with_floating_type(batch.dtype, [&]<class T>() {
    UsualTeams<T> teams(layout_of(batch), common_phase<T>({batch.scores}));
    teams.outer_gap = row_stride - batch.classes;
    launch(loss_in_place_kernel<T>, teams.blocks(), kBlock, 0, stream, *this, teams);
  });
}

}  // namespace wick::kernels
