// Unlike Copy, this stores 16 bytes at a time wherever the lines start.

#include <wick/kernels/loops/divisor.h>
#include <wick/kernels/matmul/cuda_lines.h>
#include <wick/kernels/runtime/cuda_tools.h>

namespace wick::kernels {
namespace {

/// A thread fills one aligned pack, or the part of it that lies in its line. Its loads are narrow, but all
/// are in flight together, and a warp's share their sectors.
template <class Bits>
__global__ void __launch_bounds__(kBlock)
    copy_lines_kernel(Lines from, Lines to, int64_t packs, Divisor<int64_t> per_line,
                      Divisor<int64_t> lines) {
  constexpr int n = kPackSize<Bits>;
  grid_stride(packs, [&](int64_t index) {
    const int64_t matrix = index / per_line / lines;
    const int64_t line = index / per_line % lines;
    Bits* start = static_cast<Bits*>(to.data) + matrix * to.spacing + line * to.pitch;
    const int64_t first =
        index % per_line * n - static_cast<int>(reinterpret_cast<uintptr_t>(start) / sizeof(Bits) % n);
    const Bits* source =
        static_cast<const Bits*>(from.data) + matrix * from.spacing + line * from.pitch + first;
    // A place before the line's start wraps around.
    const auto is_within = [&](int i, int64_t length) {
      return static_cast<uint32_t>(first + i) < static_cast<uint32_t>(length);
    };
    const int64_t readable = line < from.lines ? from.length : 0;
    Pack<Bits, n> values;
#pragma unroll
    for (int i = 0; i < n; ++i) values[i] = is_within(i, readable) ? source[i] : 0;
    if (is_within(0, to.length) && is_within(n - 1, to.length)) return store(start + first, values);
#pragma unroll
    for (int i = 0; i < n; ++i) {
      if (is_within(i, to.length)) start[first + i] = values[i];
    }
  });
}

template <class Bits>
void launch_lines(const Lines& from, const Lines& to, const Stream& stream) {
  constexpr int n = kPackSize<Bits>;
  const int64_t per_line = ceil_div(to.length + n - 1, n);  // A line may start at a pack's last element.
  const int64_t packs = to.matrices * to.lines * per_line;
  launch(copy_lines_kernel<Bits>, grid_for(packs), kBlock, 0, stream, from, to, packs,
         Divisor<int64_t>(per_line), Divisor<int64_t>(to.lines));
}

}  // namespace

void copy_lines(const Lines& from, const Lines& to, const Stream& stream) {
  size_of(to.dtype) == 2 ? launch_lines<uint16_t>(from, to, stream)
                         : launch_lines<uint32_t>(from, to, stream);
}

}  // namespace wick::kernels
