#include <wick/kernels/channels/cuda.h>
#include <wick/kernels/group_norm/formulas.h>
#include <wick/kernels/group_norm/group_norm.h>
#include <wick/kernels/loops/divisor.h>

namespace wick::kernels {
namespace {

/// How a launch gives each group a team: a warp, which needs no barrier, or for large groups a block.
struct Teams {
  Teams(const GroupNorm& op, int pack)
      : groups(op.groups),
        packs_across(op.group_channels / pack),
        packs(op.group_size() / pack),
        members(packs <= 8 * kWarp ? kWarp : kBlock),
        threads(op.samples * op.groups * members),
        share(1 / static_cast<float>(op.group_size())) {}

  Divisor<int64_t> groups;
  Divisor<uint32_t> packs_across;
  uint32_t packs, members;
  int64_t threads;
  float share;  ///< Of an element in its group's mean.
};

/// A thread's view of its group, which it reads in packs of N channels.
template <int N>
struct Team {
  __device__ Team(const GroupNorm& op, const Teams& all, int64_t thread)
      : teams(all),
        number(all.members == kWarp ? thread / kWarp : thread / kBlock),
        member(threadIdx.x & (all.members - 1)),
        channels(op.channels()),
        first_channel(number % all.groups * op.group_channels),
        start(number / all.groups * op.pixels * channels + first_channel) {}

  /// Calls `use(index, channel, read(index))` for each of this thread's packs, with Depth reads in flight.
  template <int Depth, class Read, class Use>
  __device__ void each(Read read, Use use) const {
    const auto across = [&](uint32_t pack) { return pack % teams.packs_across * N; };
    const auto index = [&](uint32_t pack) {
      return start + (pack / teams.packs_across * channels + across(pack));
    };
    for_each_in_flight<Depth>(
        member, teams.packs, teams.members, [&](uint32_t pack) { return read(index(pack)); },
        [&](uint32_t pack, const auto& held) { use(index(pack), first_channel + across(pack), held); });
  }

  /// Gives all members the means of their sums.
  __device__ GroupSums<float> average(GroupSums<float> own) const {
    return (teams.members == kWarp ? warp_reduce(own) : block_reduce(own)) * teams.share;
  }

  const Teams& teams;
  int64_t number;
  uint32_t member, channels, first_channel;
  int64_t start;
};

/// A pack of each of two tensors.
template <class T, int N>
struct TwoPacks {
  Stored<T, N> x, other;
};

template <class T, int N>
__device__ Stored<T, N> pack_at(const void* tensor, int64_t index) {
  return load_stored<N>(static_cast<const T*>(tensor) + index);
}

template <class T, int N>
__device__ Stored<T, N> read_residual(const GroupNorm& op, int64_t index) {
  Stored<T, N> held{};
  if (op.residual == nullptr) return held;
  if (!std::is_same_v<T, float> || op.residual_dtype == DType::float32)
    return pack_at<T, N>(op.residual, index);
  const auto widened = op.residual_dtype == DType::float16
                           ? pack_at<Float16, N>(op.residual, index).unpack()
                           : pack_at<BFloat16, N>(op.residual, index).unpack();
  store(reinterpret_cast<T*>(&held), widened);
  return held;
}

template <class T, int N>
__device__ TwoPacks<T, N> read_input(const GroupNorm& op, int64_t index) {
  return {pack_at<T, N>(op.input, index), read_residual<T, N>(op, index)};
}

/// The input, or its rounded sum with the residual.
template <class T, int N>
__device__ Stored<T, N> with_residual(const GroupNorm& op, TwoPacks<T, N> held) {
  if (op.residual == nullptr) return held.x;
  auto sum = held.x.unpack();
  const auto residual = held.other.unpack();
  for (int i = 0; i < N; ++i) sum[i] += residual[i];
  store(reinterpret_cast<T*>(&held.x), sum);
  return held.x;
}

template <class T, int N>
__global__ void __launch_bounds__(kBlock) group_norm_kernel(GroupNorm op, Teams teams) {
  grid_stride(teams.threads, [&](int64_t thread) {
    const Team<N> team(op, teams, thread);
    const auto read = [&](int64_t index) { return read_input<T, N>(op, index); };
    // Measuring from the first element keeps the digits of values that lie far from zero. If that element is
    // itself far from the mean, the group is measured again from there.
    float mean = with_residual(op, read_input<T, 1>(op, team.start)).unpack()[0];
    float variance = 0;
#pragma unroll 1
    for (int attempt = 0; attempt < 2; ++attempt) {
      GroupSums<float> sums{};
      team.template each<2>(read, [&](int64_t /*index*/, uint32_t /*channel*/, const auto& held) {
        const auto x = with_residual(op, held).unpack();
        GroupSums<float> part{kNothing, kNothing};
        for (int i = 0; i < N; ++i) part = part + GroupSums<float>{1, x[i] - mean} * (x[i] - mean);
        sums = sums + part;
      });
      const GroupSums<float> distances = team.average(sums);
      mean += distances.plain;
      variance = distances.variance();
      if (distances.plain * distances.plain <= 4 * variance) break;
    }
    const float scale = inverse_deviation_of(variance, op.eps);
    team.template each<2>(read, [&](int64_t index, uint32_t channel, const auto& held) {
      const auto weight = load<N>(op.weight + channel);
      const auto bias = load<N>(op.bias + channel);
      const Stored<T, N> x = with_residual(op, held);
      if (op.residual != nullptr) store(static_cast<T*>(op.sum) + index, x);
      auto y = x.unpack();
      for (int i = 0; i < N; ++i) y[i] = standardized(y[i], mean, scale) * weight[i] + bias[i];
      store(static_cast<T*>(op.output) + index, y);
    });
    if (team.member != 0) return;
    op.mean[team.number] = mean;
    op.inverse_deviation[team.number] = scale;
  });
}

template <class T, int N>
__device__ TwoPacks<T, N> read_gradient(const GroupNormGradient& op, int64_t index) {
  return {pack_at<T, N>(op.forward.values(), index), pack_at<T, N>(op.output_gradient, index)};
}

/// Calls `body(i, dy, standardized x)` for each element of what read_gradient() gave.
template <class T, int N, class Body>
__device__ void for_each_term(const TwoPacks<T, N>& held, float mean, float scale, Body body) {
  const auto x = held.x.unpack();
  const auto dy = held.other.unpack();
  for (int i = 0; i < N; ++i) body(i, dy[i], standardized(x[i], mean, scale));
}

template <class T, int N>
__global__ void __launch_bounds__(kBlock) group_norm_gradient_kernel(GroupNormGradient op, Teams teams) {
  const GroupNorm& norm = op.forward;
  grid_stride(teams.threads, [&](int64_t thread) {
    const Team<N> team(norm, teams, thread);
    const auto read = [&](int64_t index) { return read_gradient<T, N>(op, index); };
    const float mean = norm.mean[team.number];
    const float scale = norm.inverse_deviation[team.number];
    GroupSums<float> sums{};
    team.template each<2>(read, [&](int64_t /*index*/, uint32_t channel, const auto& held) {
      const auto weight = load<N>(norm.weight + channel);
      for_each_term(held, mean, scale, [&](int i, float dy, float standard) {
        sums = sums + GroupSums<float>{1, standard} * (dy * weight[i]);
      });
    });
    const GroupSums<float> means = team.average(sums);
    // A lone element has no gradient, and its large scale would magnify the error of a fused multiply-add.
    const float factor = teams.share == 1 ? 0 : scale;
    team.template each<1>(read, [&](int64_t index, uint32_t channel, const auto& held) {
      const auto weight = load<N>(norm.weight + channel);
      auto dx = (op.accumulate ? pack_at<T, N>(norm.output, index) : Stored<T, N>{}).unpack();
      for_each_term(held, mean, scale, [&](int i, float dy, float standard) {
        dx[i] += group_gradient(dy * weight[i], standard, means.plain, means.weighted, factor);
      });
      store(static_cast<T*>(norm.output) + index, dx);
    });
  });
}

/// The parameters' sums go down the columns, across the groups' teams, so they have a launch of their own.
template <class T, int N>
__global__ void __launch_bounds__(kBlock, kColumnBlocks)
    group_norm_parameters_kernel(Columns columns, GroupNormGradient op, Divisor<int64_t> pixels) {
  const GroupNorm& norm = op.forward;
  const Column<N, int64_t> column(columns, norm.channels());
  const uint32_t group = static_cast<uint32_t>(column.channel()) / norm.group_channels;
  struct Row {
    TwoPacks<T, N> packs;
    float mean, scale;
  };
  const auto read = [&](int64_t row) {
    const int64_t number = row / pixels * norm.groups + group;
    return Row{read_gradient<T, N>(op, column.index(row)), norm.mean[number], norm.inverse_deviation[number]};
  };
  GroupSums<float> sums[N] = {};
  column.template for_each_row<2>(norm.samples * norm.pixels, read, [&](int64_t /*row*/, const Row& row) {
    for_each_term(row.packs, row.mean, row.scale, [&](int i, float dy, float standard) {
      sums[i] = sums[i] + GroupSums<float>{1, standard} * dy;
    });
  });
  column.reduce(sums, [&](int64_t channel, GroupSums<float> total) {
    op.bias_gradient.put(channel, total.plain);
    op.weight_gradient.put(channel, total.weighted);
  });
}

/// Calls `body.template operator()<T, N>()`, with packs of 16 bytes if the groups and the addresses allow.
template <class Body>
void with_group_packs(const GroupNorm& op, bool is_aligned, const Body& body) {
  const bool wide = is_aligned && fills_packs(op.group_channels, op.dtype) && aligned(op.weight, op.output);
  with_floating_type(op.dtype, [&]<class T>() {
    with_pack_size<T>(wide, [&]<int N>() { body.template operator()<T, N>(); });
  });
}

}  // namespace

void GroupNorm::cuda(const Stream& stream) const {
  if (samples * pixels * channels() == 0) return;
  with_group_packs(*this, aligned(input, residual, sum, bias), [&]<class T, int N>() {
    const Teams teams(*this, N);
    launch(group_norm_kernel<T, N>, grid_for(teams.threads), kBlock, 0, stream, *this, teams);
  });
}

void GroupNormGradient::cuda(const Stream& stream) const {
  if (forward.channels() == 0) return;
  const int64_t rows = forward.samples * forward.pixels;
  with_group_packs(forward, aligned(forward.values(), output_gradient), [&]<class T, int N>() {
    if (wants_parameters()) {
      const auto grid =
          ColumnGrid::for_sums({rows, forward.channels(), N, sizeof(T)}, sizeof(GroupSums<float>));
      launch_columns(group_norm_parameters_kernel<T, N>, grid, stream, *this,
                     Divisor<int64_t>(forward.pixels));
    }
    if (forward.output == nullptr || rows == 0) return;
    const Teams teams(forward, N);
    launch(group_norm_gradient_kernel<T, N>, grid_for(teams.threads), kBlock, 0, stream, *this, teams);
  });
}

}  // namespace wick::kernels
