#pragma once

// What most CUDA kernels need: wide accesses, grid-stride loops and repeatable reductions.

#include <algorithm>
#include <cstdint>

#include <wick/kernels/runtime/element.h>
#include <wick/kernels/runtime/launch.h>
#include <wick/kernels/runtime/stream.h>

namespace wick::kernels {

constexpr int kWarp = 32;
constexpr int kBlock = 256;

/// N elements that move in one instruction.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T values[N];

  __device__ T& operator[](int index) { return values[index]; }
  __device__ const T& operator[](int index) const { return values[index]; }
};

/// How many elements fill 16 bytes.
template <class T>
constexpr int kPackSize = 16 / sizeof(T);

/// Reads N elements from an address aligned as their Pack is, converted to As.
template <int N, class As = float, class T>
__device__ Pack<As, N> load(const T* from) {
  const Pack<T, N> stored = *reinterpret_cast<const Pack<T, N>*>(from);
  Pack<As, N> result;
  for (int i = 0; i < N; ++i) result[i] = convert<As>(stored[i]);
  return result;
}

template <class T, class From, int N>
__device__ void store(T* to, const Pack<From, N>& values) {
  Pack<T, N> stored;
  for (int i = 0; i < N; ++i) stored[i] = convert<T>(values[i]);
  *reinterpret_cast<Pack<T, N>*>(to) = stored;
}

/// Whether every pointer allows 16-byte accesses. Null does.
template <class... T>
bool aligned(const T*... pointers) {
  return ((reinterpret_cast<uintptr_t>(pointers) % 16 == 0) && ...);
}

/// Calls `body.template operator()<N>()`, with N filling 16 bytes if `wide`, or else 1.
template <class T, class Body>
void with_pack_size(bool wide, Body&& body) {
  if (wide) {
    body.template operator()<kPackSize<T>>();
  } else {
    body.template operator()<1>();
  }
}

/// Blocks for a grid-stride loop: one item a thread, up to a few waves of the whole GPU.
inline unsigned grid_for(int64_t items, int items_per_block = kBlock) {
  return static_cast<unsigned>(
      std::clamp<int64_t>(ceil_div(items, items_per_block), 1, int64_t{32} * gpu_info().multiprocessors));
}

/// Calls `body(index)` for this thread's part of [0, count).
template <class Body>
__device__ void grid_stride(int64_t count, Body body) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; index < count; index += step)
    body(index);
}

struct Add {
  template <class T>
  WICK_HOST_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

/// Combines the values of a whole warp, in a fixed order. Lane 0 gets the result; all do if `combine` is
/// commutative. T is any trivial type of whole 32-bit words.
template <class T, class Combine = Add>
__device__ T warp_reduce(T value, Combine combine = {}) {
  struct Bits {
    unsigned words[sizeof(T) / 4];
  };
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    auto other = std::bit_cast<Bits>(value);
    for (unsigned& word : other.words) word = __shfl_xor_sync(0xffffffffU, word, distance);
    value = combine(value, std::bit_cast<T>(other));
  }
  return value;
}

/// Combines the values of a whole one-dimensional block of kBlock threads, and gives all the result.
template <class T, class Combine = Add>
__device__ T block_reduce(T value, Combine combine = {}) {
  __shared__ T of_warp[kBlock / kWarp];
  value = warp_reduce(value, combine);
  __syncthreads();  // An earlier call's results may still be being read.
  if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = of_warp[0];
  for (int warp = 1; warp < kBlock / kWarp; ++warp) value = combine(value, of_warp[warp]);
  return value;
}

}  // namespace wick::kernels
