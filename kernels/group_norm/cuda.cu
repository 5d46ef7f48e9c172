#include <wick/kernels/channels/cuda.h>
#include <wick/kernels/group_norm/formulas.h>
#include <wick/kernels/group_norm/group_norm.h>
#include <wick/kernels/loops/cuda_any_floats.h>
#include <wick/kernels/loops/cuda_rows.h>

namespace wick::kernels {
namespace {

using Sums = GroupSums<float>;

/// Each group of each sample is a row. Its packs must meet those of the weight, so none may start unaligned.
template <class Teams>
Teams teams_for(const GroupNorm& op, bool wide) {
  return {{op.samples, op.pixels, op.groups, op.group_channels}, wide ? 0 : kNoPacks};
}

template <class Teams>
__device__ uint32_t first_channel_of(const Teams& teams, int64_t row) {
  return static_cast<uint32_t>(row % teams.across) * teams.run.value();
}

template <class T, int N>
struct InputPiece {
  Stored<T, N> x;
  std::conditional_t<sizeof(T) == 2, Stored<T, N>, AnyFloats<N>> residual;

  __device__ void read_residual(const GroupNorm& op, RowPiece<N> piece) {
    if constexpr (sizeof(T) == 2) {
      residual = piece.template of<T>(op.residual);
    } else {
      residual = AnyFloats<N>::load(op.residual_dtype, op.residual, piece.index);
    }
  }

  /// Puts the rounded sum in the input's place, and stores it.
  __device__ void add_residual(const GroupNorm& op, RowPiece<N> piece) {
    Pack<float, N> sum;
    if constexpr (sizeof(T) == 2) {
      sum = residual.unpack();
    } else {
      sum = residual.unpack(op.residual_dtype);
    }
    const auto input = x.unpack();
    for (int i = 0; i < N; ++i) sum[i] += input[i];
    store(reinterpret_cast<T*>(&x), sum);
    piece.template put<T>(op.sum, sum);
  }
};

template <class T>
using ForwardTeams = RowTeams<kPackSize<T>, 4, true>;

/// Three blocks on a multiprocessor keep loads in flight while one of them sums.
template <class T>
__global__ void __launch_bounds__(kBlock, 3)
    group_norm_kernel(GroupNorm op, ForwardTeams<T> teams, float share) {
  for_each_row(teams, [&](const auto& team) {
    bool adds = op.residual != nullptr;  // Only the first pass does.
    const void* values = op.input;
    auto pass = team.passes([&]<int N>(RowPiece<N> piece) {
      InputPiece<T, N> held{piece.template of<T>(values)};
      if (adds) held.read_residual(op, piece);
      return held;
    });
    // Squares lose the variance's digits if the mean is far from where they are measured from. Then the group
    // is measured again, from the mean.
    float mean = 0;
    float variance = 0;
    bool is_exact = false;
#pragma unroll 1
    for (int attempt = 0; attempt < 2; ++attempt) {
      Sums sums{};
      pass([&]<int N>(RowPiece<N> piece, auto& held) {
        if (adds) held.add_residual(op, piece);
        const auto x = held.x.unpack();
        Sums part{kNothing, kNothing};
        for (int i = 0; i < N; ++i) part = part + Sums{1, x[i] - mean} * (x[i] - mean);
        sums = sums + part;
      });
      if (adds) values = op.sum;
      adds = false;
      const Sums distances = team.reduce(sums) * share;
      if (!is_exact) {  // A group's result mustn't depend on its neighbours'.
        mean += distances.plain;
        variance = distances.variance();
        is_exact = distances.plain * distances.plain <= 4 * variance && variance < INFINITY;
      }
      if (!team.any_neighbour(!is_exact)) break;
    }
    const float scale = inverse_deviation_of(variance, op.eps);
    const uint32_t first_channel = first_channel_of(teams, team.row());
    pass([&]<int N>(RowPiece<N> piece, const auto& held) {
      const auto weight = load<N>(op.weight + (first_channel + piece.in_run));
      const auto bias = load<N>(op.bias + (first_channel + piece.in_run));
      auto y = held.x.unpack();
      for (int i = 0; i < N; ++i) y[i] = standardized(y[i], mean, scale) * weight[i] + bias[i];
      if (op.output_dtype == DType::float32) return piece.template put<float>(op.output, y);
      if (op.output_dtype == DType::float16) return piece.template put<Float16>(op.output, y);
      piece.template put<BFloat16>(op.output, y);
    });
    if (!team.leads()) return;
    op.mean[team.row()] = mean;
    op.inverse_deviation[team.row()] = scale;
  });
}

template <class T, int N>
struct GradientPiece {
  __device__ static GradientPiece read(const GroupNormGradient& op, int64_t index) {
    return {load_stored<N>(static_cast<const T*>(op.forward.values()) + index),
            AnyFloats<N>::load(op.forward.output_dtype, op.output_gradient, index)};
  }

  /// Calls `body(i, dy, standardized x)` for each element.
  template <class Body>
  __device__ void for_each_term(const GroupNorm& norm, float mean, float scale, Body body) const {
    const auto values = x.unpack();
    const auto gradients = dy.unpack(norm.output_dtype);
    for (int i = 0; i < N; ++i) body(i, gradients[i], standardized(values[i], mean, scale));
  }

  Stored<T, N> x;
  AnyFloats<N> dy;
  Stored<T, N> dx_so_far;
};

__device__ __forceinline__ void put_parameters(const GroupNormGradient& op, int64_t channel, Sums total) {
  op.bias_gradient.put(channel, total.plain);
  op.weight_gradient.put(channel, total.weighted);
}

/// A thread of the gradient's kernel holds this many elements, and has the parameters' sums for each.
constexpr int kHeldChannels = 16;

template <class T>
using GradientTeams = RowTeams<kPackSize<T>, kHeldChannels / kPackSize<T>, true>;

/// Joins the sums of a block's teams, and calls `finish(channel, total)` for each channel.
template <int N, int Depth, class Finish>
__device__ void join_teams(const RowTeams<N, Depth, true>& teams, const Sums (&own)[Depth][N],
                           Finish finish) {
  auto& shared = thread_values<Sums, N>();
  const unsigned width = teams.members() * N;
#pragma unroll
  for (int slot = 0; slot < Depth; ++slot) {
    __syncthreads();  // The last slot's sums may still be being read.
    for (int i = 0; i < N; ++i) shared[i][threadIdx.x] = own[slot][i];
    __syncthreads();
#pragma unroll 1
    for (unsigned at = threadIdx.x; at < width && slot * width + at < teams.columns; at += kBlock) {
      Sums total{};
#pragma unroll 1
      for (unsigned thread = at / N; thread < kBlock; thread += teams.members())
        total = total + shared[at % N][thread];
      finish(slot * width + at, total);
    }
  }
}

/// In a LayerNorm that fits in the registers, a thread meets the same channels in all its rows, and sums the
/// parameters' gradients on the way. A lone block stores those, and several leave them in `partials`.
template <class T>
__global__ void __launch_bounds__(kBlock, kColumnBlocks)
    group_norm_gradient_kernel(GroupNormGradient op, GradientTeams<T> teams, float share, Sums* partials) {
  const GroupNorm& norm = op.forward;
  Sums parameters[kHeldChannels / kPackSize<T>][kPackSize<T>] = {};
  for_each_row(teams, [&](const auto& team) {
    bool is_last_pass = false;
    auto pass = team.passes([&]<int N>(RowPiece<N> piece) {
      auto held = GradientPiece<T, N>::read(op, piece.index);
      if (op.accumulate && (is_last_pass || piece.stays))
        held.dx_so_far = piece.template of<T>(op.gradient_so_far());
      return held;
    });
    const float mean = team.has_row() ? norm.mean[team.row()] : 0;
    const float scale = team.has_row() ? norm.inverse_deviation[team.row()] : 0;
    const float* weights = norm.weight + first_channel_of(teams, team.row());
    Sums sums{};
    pass([&]<int N>(RowPiece<N> piece, const auto& held) {
      const auto weight = load<N>(weights + piece.in_run);
      held.for_each_term(norm, mean, scale, [&](int i, float dy, float standard) {
        sums = sums + Sums{1, standard} * (dy * weight[i]);
        if (N > 1) parameters[piece.slot][i] = parameters[piece.slot][i] + Sums{1, standard} * dy;
      });
    });
    const Sums means = team.reduce(sums) * share;
    // A lone element has no gradient, and its large scale would magnify the error of a fused multiply-add.
    const float factor = share == 1 ? 0 : scale;
    is_last_pass = true;
    pass([&]<int N>(RowPiece<N> piece, const auto& held) {
      const auto weight = load<N>(weights + piece.in_run);
      auto dx = held.dx_so_far.unpack();
      held.for_each_term(norm, mean, scale, [&](int i, float dy, float standard) {
        dx[i] += group_gradient(dy * weight[i], standard, means.plain, means.weighted, factor);
      });
      piece.template put<T>(norm.output, dx);
    });
  });
  if (op.weight_gradient.data == nullptr && op.bias_gradient.data == nullptr) return;
  join_teams(teams, parameters, [&](unsigned channel, Sums total) {
    if (gridDim.x == 1) return put_parameters(op, channel, total);
    partials[blockIdx.x * teams.columns + channel] = total;
  });
}

/// Adds up those partial sums. They are too many for the last block alone.
__global__ void __launch_bounds__(kBlock)
    group_norm_partials_kernel(Columns columns, GroupNormGradient op, const Sums* partials, unsigned blocks) {
  const Column<1, uint32_t> column(columns, op.forward.channels());
  Sums sums[1] = {};
  column.for_each_row<8>(
      blocks, [&](uint32_t block) { return partials[column.index(block)]; },
      [&](uint32_t /*block*/, Sums partial) { sums[0] = sums[0] + partial; });
  column.reduce(sums, [&](int64_t channel, Sums total) { put_parameters(op, channel, total); });
}

/// Any other parameters' sums go down the columns, across the groups' teams, in a launch of their own.
template <class T, int N>
__global__ void __launch_bounds__(kBlock, kColumnBlocks)
    group_norm_parameters_kernel(Columns columns, GroupNormGradient op, Divisor<int64_t> pixels) {
  const GroupNorm& norm = op.forward;
  const Column<N, int64_t> column(columns, norm.channels());
  const uint32_t group = static_cast<uint32_t>(column.channel()) / norm.group_channels;
  struct Row {
    GradientPiece<T, N> piece;
    float mean, scale;
  };
  const auto read = [&](int64_t row) {
    const int64_t number = row / pixels * norm.groups + group;
    return Row{GradientPiece<T, N>::read(op, column.index(row)), norm.mean[number],
               norm.inverse_deviation[number]};
  };
  Sums sums[N] = {};
  column.template for_each_row<2>(norm.samples * norm.pixels, read, [&](int64_t /*row*/, const Row& row) {
    row.piece.for_each_term(norm, row.mean, row.scale, [&](int i, float dy, float standard) {
      sums[i] = sums[i] + Sums{1, standard} * dy;
    });
  });
  column.reduce(sums, [&](int64_t channel, Sums total) { put_parameters(op, channel, total); });
}

bool allows_packs(const GroupNorm& op) {
  return fills_packs(op.group_channels, op.dtype) && aligned(op.weight, op.output);
}

/// The share of an element in its group's mean.
float share_of(const GroupNorm& op) { return 1 / static_cast<float>(op.group_size()); }

/// One pass for all three gradients. No more blocks start than are resident at once, and each team takes a
/// few rows, which keeps the partial sums few.
template <class T>
void launch_joint_gradients(const GroupNormGradient& op, const GradientTeams<T>& teams,
                            const Stream& stream) {
  const auto blocks = static_cast<unsigned>(std::min<int64_t>(
      ceil_div(teams.rows, 4 * teams.teams_in_block()), kColumnBlocks * gpu_info().multiprocessors));
  const Buffer partials(blocks > 1 ? sizeof(Sums) * blocks * teams.columns : 0, Device::cuda);
  launch(group_norm_gradient_kernel<T>, blocks, kBlock, 0, stream, op, teams, share_of(op.forward),
         partials.data<Sums>());
  if (blocks == 1) return;
  const ColumnMatrix matrix{blocks, op.forward.channels(), 1, sizeof(Sums)};
  const auto grid = ColumnGrid::for_sums(matrix, sizeof(Sums), kBlock);
  launch_columns(group_norm_partials_kernel, grid, stream, op, partials.data<Sums>(), blocks);
}

}  // namespace

void GroupNorm::cuda(const Stream& stream) const {
  if (samples * pixels * channels() == 0) return;
  with_floating_type(dtype, [&]<class T>() {
    const bool wide = allows_packs(*this) && aligned(input, residual, sum, bias);
    const auto teams = teams_for<ForwardTeams<T>>(*this, wide);
    launch(group_norm_kernel<T>, teams.blocks(), kBlock, 0, stream, *this, teams, share_of(*this));
  });
}

void GroupNormGradient::cuda(const Stream& stream) const {
  if (forward.channels() == 0) return;
  const int64_t rows = forward.samples * forward.pixels;
  const bool wants_input = forward.output != nullptr && rows > 0;
  const bool wide = allows_packs(forward) && aligned(forward.values(), output_gradient, addend);
  with_floating_type(forward.dtype, [&]<class T>() {
    const auto teams = teams_for<GradientTeams<T>>(forward, wide);
    if (wants_input && wants_parameters() && wide && forward.pixels == 1 && forward.groups == 1 &&
        forward.channels() <= kBlock * kHeldChannels)
      return launch_joint_gradients<T>(*this, teams, stream);
    if (wants_parameters()) {
      with_pack_size<T>(wide, [&]<int N>() {
        const auto grid = ColumnGrid::for_sums({rows, forward.channels(), N, sizeof(T)}, sizeof(Sums));
        launch_columns(group_norm_parameters_kernel<T, N>, grid, stream, *this,
                       Divisor<int64_t>(forward.pixels));
      });
    }
    if (!wants_input) return;
    launch(group_norm_gradient_kernel<T>, teams.blocks(), kBlock, 0, stream,
           GroupNormGradient{forward, output_gradient, accumulate, {}, {}, addend}, teams, share_of(forward),
           nullptr);
  });
}

}  // namespace wick::kernels
