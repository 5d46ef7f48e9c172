#include <wick/kernels/elementwise/formulas.h>
#include <wick/kernels/runtime/cuda_tools.h>

namespace wick::kernels {
namespace {

/// Whether an operand's rows are dense, and all start where N elements can move at once.
bool packs(const Walk& walk, int64_t Walk::Offsets::* operand, const void* data, int pack_size) {
  bool fits = walk.strides[0].*operand == 1 && aligned(data);
  for (int dim = 1; dim < walk.dims; ++dim) fits = fits && walk.strides[dim].*operand % pack_size == 0;
  return fits;
}

/// Calls `body.template operator()<M>(offsets)` for M elements at a time: N if `wide`, except at a row's end,
/// and otherwise 1.
template <int N, class Body>
__device__ void for_each_pack(const Walk& walk, bool wide, Body body) {
  const int64_t length = walk.sizes[0];
  const int64_t per_row = wide ? ceil_div(length, N) : length;
  grid_stride(walk.dims == 1 ? per_row : walk.count / length * per_row, [&](int64_t index) {
    const int64_t row = walk.dims == 1 ? 0 : index / per_row;
    int64_t place = (index - row * per_row) * (wide ? N : 1);
    if (wide && place + N <= length) {
      body.template operator()<N>(walk.at(row, place));
    } else {
      for (const int64_t end = wide ? length : place + 1; place < end; ++place) {
        body.template operator()<1>(walk.at(row, place));
      }
    }
  });
}

template <class To, class From, int N>
__global__ void __launch_bounds__(kBlock) copy_kernel(Walk walk, bool wide, const From* input, To* output) {
  for_each_pack<N>(walk, wide,
                   [&]<int M>(Walk::Offsets at) { store(output + at.output, load<M, To>(input + at.left)); });
}

/// A copy whose input is dense along the walk's second dimension and whose output along its first, as in
/// Flatten. A tile passes through shared memory so that both its reads and its writes are coalesced.
template <class T>
__global__ void __launch_bounds__(kBlock) transpose_kernel(Walk walk, const T* input, T* output) {
  __shared__ T tile[kWarp][kWarp + 1];  // The spare column spreads a column over all banks.
  const int64_t width = walk.sizes[0];
  const int64_t height = walk.sizes[1];
  const int64_t across = ceil_div(width, kWarp);
  const int64_t down = ceil_div(height, kWarp);
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  const int warp = static_cast<int>(threadIdx.x / kWarp);

  for (int64_t index = blockIdx.x; index < walk.count / (width * height) * across * down;
       index += gridDim.x) {
    const int64_t x = index % across * kWarp;
    const int64_t y = index / across % down * kWarp;
    const Walk::Offsets corner = walk.at(index / (across * down) * height + y, x);
    for (int i = warp; i < kWarp; i += kBlock / kWarp) {
      if (x + i < width && y + lane < height)
        tile[i][lane] = input[corner.left + i * walk.strides[0].left + lane];
    }
    __syncthreads();
    for (int i = warp; i < kWarp; i += kBlock / kWarp) {
      if (x + lane < width && y + i < height)
        output[corner.output + i * walk.strides[1].output + lane] = tile[lane][i];
    }
    __syncthreads();
  }
}

template <class T, int N>
__device__ Pack<Wide<T>, N> read(const Operand& operand, int64_t offset, int64_t stride) {
  const auto* data = static_cast<const T*>(operand.data);
  if (data != nullptr && stride != 0) return load<N, Wide<T>>(data + offset);
  const auto value = data == nullptr ? constant_of<Wide<T>>(operand) : convert<Wide<T>>(data[offset]);
  Pack<Wide<T>, N> repeated;
  for (int i = 0; i < N; ++i) repeated[i] = value;
  return repeated;
}

template <class T>
__global__ void __launch_bounds__(kBlock) map_kernel(Map op, bool wide) {
  for_each_pack<kPackSize<T>>(op.walk, wide, [&]<int M>(Walk::Offsets at) {
    auto left = read<T, M>(op.left, at.left, op.walk.strides[0].left);
    const auto right = read<T, M>(op.right, at.right, op.walk.strides[0].right);
    apply(op.formula, left.values, right.values, M);
    store(static_cast<T*>(op.output) + at.output, left);
  });
}

}  // namespace

void Copy::cuda(const Stream& stream) const {
  if (walk.count == 0) return;
  const bool transposes = from == to && walk.dims > 1 && walk.strides[0].output == 1 &&
                          walk.strides[1].left == 1 && std::min(walk.sizes[0], walk.sizes[1]) >= kWarp / 4;
  with_type(to, [&]<class To>() {
    if (transposes) {
      launch(transpose_kernel<To>, grid_for(walk.count), kBlock, 0, stream, walk,
             static_cast<const To*>(input), static_cast<To*>(output));
      return;
    }
    with_type(from, [&]<class From>() {
      constexpr int n = std::max(kPackSize<To>, kPackSize<From>);
      const bool wide =
          packs(walk, &Walk::Offsets::output, output, n) && packs(walk, &Walk::Offsets::left, input, n);
      launch(copy_kernel<To, From, n>, grid_for(wide ? ceil_div(walk.count, n) : walk.count), kBlock, 0,
             stream, walk, wide, static_cast<const From*>(input), static_cast<To*>(output));
    });
  });
}

void Map::cuda(const Stream& stream) const {
  if (walk.count == 0) return;
  with_type(dtype, [&]<class T>() {
    constexpr int n = kPackSize<T>;
    const auto readable = [&](const Operand& operand, int64_t Walk::Offsets::* which) {
      return operand.data == nullptr || walk.strides[0].*which == 0 || packs(walk, which, operand.data, n);
    };
    const bool wide = packs(walk, &Walk::Offsets::output, output, n) &&
                      readable(left, &Walk::Offsets::left) && readable(right, &Walk::Offsets::right);
    launch(map_kernel<T>, grid_for(wide ? ceil_div(walk.count, n) : walk.count), kBlock, 0, stream, *this,
           wide);
  });
}

}  // namespace wick::kernels
