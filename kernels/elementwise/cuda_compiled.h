// A Map whose program is known at compile time, so that its slots are registers. NVRTC compiles this header,
// with a generated source that only lists the operands and the steps.
#pragma once

#include <cstdint>
#include <type_traits>

#include <wick/kernels/elementwise/compiled_arguments.h>
#include <wick/kernels/elementwise/formulas.h>
#include <wick/kernels/runtime/cuda_tools.h>

namespace wick::kernels::compiled {

template <class... Items>
struct List {};

/// The Map's operand `Index`, which fills a slot or is written from one. `MovingDims` has a bit for each of
/// the indexer's dimensions along which its stride isn't 0.
template <int Index, int Slot, class T, PackAccess Access, unsigned MovingDims>
struct Operand {
  static constexpr int kSlot = Slot;
  static constexpr bool kMovesAtOnce = Access == PackAccess::flat || Access == PackAccess::along_row;

  __device__ static T* address(const CompiledMapArguments& map, uint32_t element) {
    const CompiledMapArguments::Operand& own = map.operands[Index];
    if (Access == PackAccess::flat) return static_cast<T*>(own.data) + element;
    uint32_t offset = 0;
#pragma unroll
    for (int dim = 0; dim < kMaxDims; ++dim) {
      if ((MovingDims >> dim & 1) != 0) offset += element % map.sizes[dim] * own.strides[dim];
      element = element / map.sizes[dim];
    }
    return static_cast<T*>(own.data) + offset;
  }

  /// N elements that have been asked for, and may not have arrived yet.
  template <int N>
  struct Loaded {
    static constexpr int kDistinct = Access == PackAccess::scattered ? N : 1;

    __device__ void read(const CompiledMapArguments& map, uint32_t first) {
      if constexpr (Access == PackAccess::number) {
        held[0] = map.operands[Index].number;
      } else if constexpr (kMovesAtOnce) {
        held = load_stored<N>(address(map, first));
      } else {
#pragma unroll
        for (int i = 0; i < kDistinct; ++i) held[i] = *address(map, first + i);
      }
    }

    __device__ float at(int i) const {
      if constexpr (kMovesAtOnce) {
        return held.unpack()[i];
      } else {
        return convert<float>(held[i % kDistinct]);
      }
    }

    std::conditional_t<kMovesAtOnce, Stored<T, N>, Pack<T, kDistinct>> held;
  };

  template <int N>
  struct Result {
    __device__ void write(const CompiledMapArguments& map, uint32_t first) const {
      if constexpr (kMovesAtOnce) {
        store(address(map, first), values);
      } else {
#pragma unroll
        for (int i = 0; i < N; ++i) *address(map, first + i) = convert<T>(values[i]);
      }
    }

    Pack<float, N> values;
  };
};

/// The interpreter's function for a step other than a constant. Its switch goes once `op` is known.
__device__ __forceinline__ float apply(Op op, float a, float b, float c) {
  static constexpr Program no_constants;
  const float* const arguments[3] = {&a, &b, &c};
  float result = 0;
  with_function<float>(no_constants, {op}, [&](auto function) { result = call_on(function, arguments, 0); });
  return result;
}

/// An Instruction.
template <int Code, int Result, int A, int B, int C>
struct Step {
  __device__ __forceinline__ static void run(const CompiledMapArguments& map, float* slots) {
    if constexpr (static_cast<Op>(Code) == Op::constant) {
      slots[Result] = map.constants[A];
    } else {
      slots[Result] = apply(static_cast<Op>(Code), slots[A], slots[B], slots[C]);
    }
  }
};

/// One thread's work on N elements. It reads them all before it writes any, since an output may be an input.
template <int N, class Outputs, class Inputs, class Steps>
struct PackWork;

template <int N, class... Outputs, class... Inputs, class... Steps>
struct PackWork<N, List<Outputs...>, List<Inputs...>, List<Steps...>> : Inputs::template Loaded<N>... {
  __device__ __forceinline__ static PackWork start([[maybe_unused]] const CompiledMapArguments& map,
                                                   [[maybe_unused]] uint32_t first) {
    PackWork work;
    (static_cast<typename Inputs::template Loaded<N>&>(work).read(map, first), ...);
    return work;
  }

  __device__ __forceinline__ void finish(const CompiledMapArguments& map, uint32_t first) const {
    Results results;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      float slots[Program::kMaxSlots] = {};
      ((slots[Inputs::kSlot] = static_cast<const typename Inputs::template Loaded<N>&>(*this).at(i)), ...);
      (Steps::run(map, slots), ...);
      ((static_cast<typename Outputs::template Result<N>&>(results).values[i] = slots[Outputs::kSlot]), ...);
    }
    (static_cast<typename Outputs::template Result<N>&>(results).write(map, first), ...);
  }

  struct Results : Outputs::template Result<N>... {};
};

/// A whole kernel. A thread starts to read `InFlight` packs before it computes one.
template <int N, int InFlight, class... Lists>
__device__ __forceinline__ void run(const CompiledMapArguments& map) {
  using Work = PackWork<N, Lists...>;
  const uint32_t thread = blockIdx.x * kBlock + threadIdx.x;
  for_each_in_flight<InFlight>(
      thread, map.count / N, gridDim.x * kBlock, [&](uint32_t pack) { return Work::start(map, pack * N); },
      [&](uint32_t pack, const Work& work) { work.finish(map, pack * N); });
  const uint32_t last = map.count / N * N + thread;
  if (N > 1 && last < map.count) PackWork<1, Lists...>::start(map, last).finish(map, last);
}

}  // namespace wick::kernels::compiled
