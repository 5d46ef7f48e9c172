#pragma once

// A GPU's loop over rows. Each row has a team of threads, from one up to a whole block, which is just large
// enough to hold the row in its registers. So a kernel may make several passes over a row, and memory is read
// only once. A row that even a block can't hold is read in rounds. Each pass then starts with the round that
// the last one left in the registers, and goes the other way, so the cache serves most of the next.
//
// Rows move in packs of 16 bytes, wherever they start. The elements before a row's first whole pack and after
// its last move singly, and so do all of them if the operands allow no packs.

#include <algorithm>
#include <bit>
#include <initializer_list>

#include <wick/kernels/loops/divisor.h>
#include <wick/kernels/loops/row_layout.h>
#include <wick/kernels/runtime/cuda_tools.h>

namespace wick::kernels {

constexpr int kNoPacks = -1;

/// How many elements after a multiple of 16 bytes some tensors start, or kNoPacks if they differ in that.
template <class T>
int common_phase(std::initializer_list<const void*> tensors) {
  const auto phase = [](const void* tensor) { return reinterpret_cast<uintptr_t>(tensor) % 16; };
  const auto [least, most] = std::ranges::minmax(tensors, {}, phase);
  return phase(least) == phase(most) ? static_cast<int>(phase(most) / sizeof(T)) : kNoPacks;
}

/// How a launch shares out its rows. A thread holds up to Depth packs of N elements. Finding a pack in a row
/// of several runs takes a division, so only with PacksInRuns are those read in packs.
template <int N, int Depth, bool PacksInRuns = false>
struct RowTeams {
  /// The single elements that a thread holds. The kernels with PacksInRuns have few registers to spare.
  static constexpr int kSingles = PacksInRuns ? 2 : Depth;

  RowTeams(const RowLayout& layout, int tensors_phase, int least_members = 1)
      : rows(layout.outer * layout.across),
        columns(layout.length * layout.run),
        across(layout.across),
        run(layout.run),
        outer_gap((layout.length - 1) * layout.across * layout.run),
        run_gap(static_cast<uint32_t>((layout.across - 1) * layout.run)),
        phase(tensors_phase) {
    const bool has_ends = phase != 0 || layout.run % N != 0;
    // Packs would save a short row little, and would make the order of its sums depend on its address.
    if (layout.length > 1 ? has_ends || !PacksInRuns : has_ends && layout.run < 16 * N) phase = kNoPacks;
    const int64_t packs = columns / N;
    const int64_t singles = phase == kNoPacks ? columns : (has_ends ? 2 * N : 0);
    // Two neighbouring packs fill one of the memory's sectors.
    int64_t wanted =
        std::max<int64_t>({ceil_div(packs, Depth), ceil_div(singles, kSingles), packs > 1 ? 2 : 1});
    if (layout.run == 1 && RowLayout::suits_single_threads(columns, layout.across)) wanted = 1;
    member_bits = std::bit_width(std::clamp<unsigned>(wanted, least_members, kBlock) - 1);
  }

  WICK_HOST_DEVICE unsigned members() const { return 1U << member_bits; }
  WICK_HOST_DEVICE int teams_in_block() const { return kBlock >> member_bits; }
  unsigned blocks() const { return grid_for(rows, teams_in_block()); }

  int64_t rows;
  uint32_t columns;
  Divisor<int64_t> across;
  Divisor<uint32_t> run;
  int64_t outer_gap;  ///< The elements that a row's start skips when its outer index goes up.
  uint32_t run_gap;   ///< The elements between two of a row's runs.
  int phase;
  int member_bits;
};

/// Size neighbouring elements of a row.
template <int Size>
struct RowPiece {
  template <class T>
  __device__ Stored<T, Size> of(const void* tensor) const {
    return load_stored<Size>(static_cast<const T*>(tensor) + index);
  }

  /// Rounds values to T, and writes them. Here nvcc would split a plain store into words, but not __stcg().
  template <class T>
  __device__ void put(void* tensor, const Pack<float, Size>& values) const {
    T* to = static_cast<T*>(tensor) + index;
    if constexpr (Size == 1) {
      store(to, values);
    } else {
      using Words = std::conditional_t<sizeof(T) * Size == 8, uint2, uint4>;
      struct alignas(Words) {
        Words words[sizeof(T) * Size / sizeof(Words)];
      } rounded;
      store(reinterpret_cast<T*>(&rounded), values);
      auto* next = reinterpret_cast<Words*>(to);
      for (const Words& words : rounded.words) __stcg(next++, words);
    }
  }

  int64_t index;    ///< Of the first one, in the tensor.
  uint32_t column;  ///< Its place in the row.
  uint32_t in_run;  ///< Its place in its run.
  int slot;         ///< Which of the pieces that the thread holds this is. The compiler knows that.
  bool stays;       ///< Whether the next pass will find it in the registers.
};

/// A thread's view of its row.
template <int N, int Depth, bool PacksInRuns>
class RowTeam {
 public:
  __device__ RowTeam(const RowTeams<N, Depth, PacksInRuns>& teams, int64_t row)
      : teams_(teams),
        row_(row),
        start_(row * teams.run.value() + row / teams.across * teams.outer_gap),
        singles_(has_row() ? teams.columns : 0) {
    if (teams.phase == kNoPacks || !has_row()) return;
    head_ = -static_cast<uint32_t>(start_ + teams.phase) % N;
    packs_ = (singles_ - head_) / N;
    singles_ -= packs_ * N;
  }

  /// False for the teams beyond the last row, whose passes visit nothing.
  __device__ bool has_row() const { return row_ < teams_.rows; }
  __device__ int64_t row() const { return row_; }
  /// True for one member of each team that has a row.
  __device__ bool leads() const { return member() == 0 && has_row(); }
  __device__ int64_t index(uint32_t column) const {
    return start_ + (uint64_t{column / teams_.run} * teams_.run_gap + column);
  }

  /// Makes the passes visit nothing.
  __device__ void skip_row() { packs_ = singles_ = 0; }

  /// Returns a function that makes a pass over this thread's part of the row. It takes a `use`, and calls
  /// `use(piece, held)` with what `read(piece)` gave. Both must take RowPieces of N elements and of one.
  template <class Read>
  __device__ auto passes(Read read) const {
    return Passes<Read>{*this, read};
  }

  /// Gives all members the same combination of their values, in a fixed order. `combine` is commutative.
  template <class T, class Combine = Add>
  __device__ T reduce(T value, Combine combine = {}) const {
    const unsigned members = teams_.members();
#pragma unroll
    for (unsigned distance = 1; distance < kWarp; distance *= 2) {
      if (distance >= members) return value;
      auto other = std::bit_cast<WordsIn<T>>(value);
      for (unsigned& word : other.words) word = __shfl_xor_sync(~0U, word, static_cast<int>(distance));
      value = combine(value, std::bit_cast<T>(other));
    }
    if (members == kWarp) return value;
    __shared__ T of_warp[kBlock / kWarp];
    __syncthreads();  // An earlier call's values may still be being read.
    if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = value;
    __syncthreads();
    const T* own = of_warp + (threadIdx.x - member()) / kWarp;
    value = own[0];
#pragma unroll 1
    for (unsigned warp = 1; warp < members / kWarp; ++warp) value = combine(value, own[warp]);
    return value;
  }

  /// Whether any of the threads that must call reduce() together has voted true.
  __device__ bool any_neighbour(bool vote) const {
    return (teams_.members() <= kWarp ? __any_sync(~0U, vote) : __syncthreads_or(vote)) != 0;
  }

 private:
  template <class Read>
  struct Passes {
    template <class Use>
    __device__ void operator()(Use use) {
      team.pass<N>(done, packs, read, use);
      team.pass<1>(done, singles, read, use);
      ++done;
    }

    const RowTeam& team;
    Read read;
    int done = 0;
    std::invoke_result_t<Read, RowPiece<N>> packs[Depth] = {};
    std::invoke_result_t<Read, RowPiece<1>> singles[RowTeams<N, Depth, PacksInRuns>::kSingles] = {};
  };

  __device__ unsigned member() const { return threadIdx.x & (teams_.members() - 1); }

  template <int Size, class Held, int Slots, class Read, class Use>
  __device__ void pass(int done, Held (&held)[Slots], const Read& read, const Use& use) const {
    const uint32_t count = Size == N ? packs_ : singles_;
    const uint32_t rounds = ((count + (Slots << teams_.member_bits) - 1) >> teams_.member_bits) / Slots;
#pragma unroll 1
    for (uint32_t turn = 0; turn < rounds; ++turn) {
      // The first pass goes backwards, so that it leaves a full round.
      const uint32_t round = done % 2 == 0 ? rounds - 1 - turn : turn;
      const uint32_t first = (round * Slots << teams_.member_bits) + member();
      const auto for_each_piece = [&](auto body) {
#pragma unroll
        for (int slot = 0; slot < Slots; ++slot) {
          const uint32_t number = first + slot * teams_.members();
          const uint32_t column = Size == N ? head_ + number * N : number + (number < head_ ? 0 : packs_ * N);
          const int64_t place = Size == N && !PacksInRuns ? start_ + column : index(column);
          if (number < count)
            body(RowPiece<Size>{place, column, column % teams_.run, slot, turn + 1 == rounds});
        }
      };
      // All of a round's loads are in flight before the first is used.
      if (done == 0 || turn > 0) for_each_piece([&](RowPiece<Size> at) { held[at.slot] = read(at); });
      for_each_piece([&](RowPiece<Size> at) { use(at, held[at.slot]); });
    }
  }

  const RowTeams<N, Depth, PacksInRuns>& teams_;
  int64_t row_, start_;
  uint32_t singles_, packs_ = 0;
  uint32_t head_ = 0;  ///< The single elements before the first pack.
};

/// Calls `body(team)` for each of this thread's rows, in blocks of kBlock threads. All threads of a warp, or
/// of a block if a team is larger than a warp, take each turn together, and must call reduce() together.
template <int N, int Depth, bool PacksInRuns, class Body>
__device__ void for_each_row(const RowTeams<N, Depth, PacksInRuns>& teams, Body body) {
  const unsigned first_neighbour = teams.members() <= kWarp ? threadIdx.x / kWarp * kWarp : 0;
  const unsigned own = (threadIdx.x - first_neighbour) >> teams.member_bits;
#pragma unroll 1
  for (int64_t first = int64_t{blockIdx.x} * teams.teams_in_block() + (first_neighbour >> teams.member_bits);
       first < teams.rows; first += int64_t{gridDim.x} * teams.teams_in_block())
    body(RowTeam(teams, first + own));
}

/// What most kernels of T take: four loads of each operand in flight.
template <class T>
using UsualTeams = RowTeams<kPackSize<T>, 4>;

}  // namespace wick::kernels
