// The interpreter. A thread runs the program on a pack of N elements. All threads run the same instruction,
// so no warp divides. Like the compiled kernels, it is built without fused multiply-adds, so that both round
// alike.
#include <wick/kernels/elementwise/compiled.h>
#include <wick/kernels/elementwise/formulas.h>
#include <wick/kernels/loops/cuda_elements.h>

namespace wick::kernels {
namespace {

/// Eight elements make 16-byte accesses in the 16-bit types too.
constexpr int kWidePack = 8;
/// The inputs whose loads are in flight together.
constexpr int kGroup = 3;

/// Calls `body(pointer)` with the address of an operand's element.
template <class Body>
__device__ void with_element(const Map::Operand& operand, int64_t offset, Body body) {
  switch (operand.dtype) {
    case DType::float32: return body(static_cast<float*>(operand.data) + offset);
    case DType::float16: return body(static_cast<Float16*>(operand.data) + offset);
    case DType::bfloat16: return body(static_cast<BFloat16*>(operand.data) + offset);
    case DType::int64: return body(static_cast<int64_t*>(operand.data) + offset);
    case DType::uint8:
    case DType::boolean: return body(static_cast<uint8_t*>(operand.data) + offset);
  }
}

/// A thread's slots. Registers can't be indexed at run time, so the slots are in shared memory. Neighbouring
/// threads have neighbouring 16 bytes there, which spreads a warp over all banks.
template <class Number, int N>
class Slots {
 public:
  __device__ Number& element(int slot, int i) const { return part(slot, i / kPart)[i % kPart]; }

  __device__ Pack<Number, N> get(int slot) const {
    Pack<Number, N> values;
    for (int first = 0; first < N; first += kPart) {
      const Part held = part(slot, first / kPart);
      for (int i = 0; i < kPart; ++i) values[first + i] = held[i];
    }
    return values;
  }

  __device__ void set(int slot, const Pack<Number, N>& values) const {
    for (int first = 0; first < N; first += kPart) {
      Part held;
      for (int i = 0; i < kPart; ++i) held[i] = values[first + i];
      part(slot, first / kPart) = held;
    }
  }

 private:
  static constexpr int kPart = std::min(N, kPackSize<Number>);
  using Part = Pack<Number, kPart>;

  __device__ Part& part(int slot, int index) const { return own_[(slot * (N / kPart) + index) * blockDim.x]; }

  Part* own_ = dynamic_shared<Part>() + threadIdx.x;
};

/// One thread's work on one pack. A whole pack of a floating operand that is dense along the row moves at
/// once.
template <class Number, int N>
struct PackProgram {
  __device__ int64_t offset(int operand) const {
    return op.indexer.offset(operand, row, place, rows.divisors);
  }

  __device__ bool moves_at_once(int operand) const {
    const Map::Operand& own = op.operands[operand];
    return count == N && own.data != nullptr && is_floating(own.dtype) &&
           (N == 1 || op.indexer.strides[operand][0] == 1);
  }

  __device__ void read_group(int first) const {
    Stored<float, N> wide[kGroup];
    Stored<BFloat16, N> narrow[kGroup];  // Or the bits of Float16.
#pragma unroll
    for (int i = 0; i < kGroup; ++i) {
      const int operand = op.program.outputs + first + i;
      if (first + i >= op.program.inputs || !moves_at_once(operand)) continue;
      const Map::Operand& own = op.operands[operand];
      const int64_t at = offset(operand);
      if (own.dtype == DType::float32) {
        wide[i] = load_stored<N>(static_cast<const float*>(own.data) + at);
      } else {
        narrow[i] = load_stored<N>(static_cast<const BFloat16*>(own.data) + at);
      }
    }
#pragma unroll
    for (int i = 0; i < kGroup; ++i) {
      const int operand = op.program.outputs + first + i;
      if (first + i >= op.program.inputs || !moves_at_once(operand)) continue;
      const DType dtype = op.operands[operand].dtype;
      if (dtype == DType::float32) {
        slots.set(first + i, wide[i].template unpack<Number>());
      } else if (dtype == DType::bfloat16) {
        slots.set(first + i, narrow[i].template unpack<Number>());
      } else {
        slots.set(first + i, std::bit_cast<Stored<Float16, N>>(narrow[i]).template unpack<Number>());
      }
    }
  }

  __device__ void read_singly(int input) const {
    const int operand = op.program.outputs + input;
    const Map::Operand& own = op.operands[operand];
    const int64_t stride = op.indexer.strides[operand][0];
    const int64_t first = offset(operand);
    auto value = number_of<Number>(own);
    const auto read = [&](int i) {
      with_element(own, first + i * stride, [&](const auto* from) { value = convert<Number>(*from); });
    };
    // The first element fills the pack, which is all that a number or a broadcast operand needs.
    if (own.data != nullptr) read(0);
    Pack<Number, N> repeated;
    for (int i = 0; i < N; ++i) repeated[i] = value;
    slots.set(input, repeated);
    if (own.data == nullptr || stride == 0) return;
#pragma unroll 1
    for (int i = 1; i < count; ++i) {
      read(i);
      slots.element(input, i) = value;
    }
  }

  __device__ void execute(Instruction instruction) const {
    with_function<Number>(op.program, instruction, [&]<class Function>(Function function) {
      Pack<Number, N> arguments[3];
      if constexpr (kArity<Function> > 0) arguments[0] = slots.get(instruction.arguments[0]);
      if constexpr (kArity<Function> > 1) arguments[1] = slots.get(instruction.arguments[1]);
      if constexpr (kArity<Function> > 2) arguments[2] = slots.get(instruction.arguments[2]);
      Pack<Number, N> result;
#pragma unroll
      for (int i = 0; i < N; ++i) result[i] = call_on(function, arguments, i);
      slots.set(instruction.result, result);
    });
  }

  __device__ void write(int output) const {
    const int slot = op.program.results[output];
    with_element(op.operands[output], offset(output), [&]<class T>(T* to) {
      if constexpr (N > 1) {
        if (count == N) return store(to, slots.get(slot));
      }
#pragma unroll 1
      for (int i = 0; i < count; ++i) to[i] = convert<T>(slots.element(slot, i));
    });
  }

  const Map& op;
  const PackedRows& rows;
  int64_t row, place;
  int count;
  Slots<Number, N> slots{};
};

template <class Number, int N>
__global__ void __launch_bounds__(kBlock)
    map_kernel(const __grid_constant__ Map op, const __grid_constant__ PackedRows rows) {
  rows.for_each([&](int64_t row, int64_t place, int count) {
    const PackProgram<Number, N> pack{op, rows, row, place, count};
    const Program& program = op.program;
    if constexpr (std::is_floating_point_v<Number>) {
#pragma unroll 1
      for (int input = 0; input < program.inputs; input += kGroup) pack.read_group(input);
    }
#pragma unroll 1
    for (int input = 0; input < program.inputs; ++input) {
      if (!pack.moves_at_once(program.outputs + input)) pack.read_singly(input);
    }
#pragma unroll 1
    for (int step = 0; step < program.length; ++step) pack.execute(program.code[step]);
#pragma unroll 1
    for (int output = 0; output < program.outputs; ++output) pack.write(output);
  });
}

template <class Number, int N>
void launch_map(const Map& op, const Stream& stream) {
  static_assert(sizeof(Map) + sizeof(PackedRows) <= 4096);
  // A program with many slots gets smaller blocks, so that several still fit on a multiprocessor.
  constexpr size_t most_shared = 32 << 10;
  static_assert(kWarp * Program::kMaxSlots * N * sizeof(Number) <= most_shared);
  const size_t thread_bytes = op.program.slots * N * sizeof(Number);
  const auto threads = static_cast<int>(std::min<size_t>(kBlock, std::bit_floor(most_shared / thread_bytes)));
  const PackedRows rows(op.indexer, N);
  launch(map_kernel<Number, N>, grid_for(rows.packs, threads), threads, threads * thread_bytes, stream, op,
         rows);
}

void launch_compiled(const CompiledMap& compiled, const Map& op, const Stream& stream) {
  CompiledMapArguments arguments = compiled_arguments(op);
  void* address = &arguments;
  const unsigned grid = grid_for(op.indexer.count, kBlock * compiled.elements_per_thread);
  check_cuda(cudaLaunchKernel(compiled.kernel, grid, kBlock, &address, 0, stream), "cudaLaunchKernel");
}

}  // namespace

void Map::cuda(const Stream& stream) const {
  if (indexer.count == 0) return;
  if (const auto compiled = find_compiled(*this)) return launch_compiled(*compiled, *this, stream);
  if (integer) return launch_map<int64_t, 1>(*this, stream);
  bool wide = indexer.sizes[0] >= kWidePack;
  for (int operand = 0; operand < program.outputs + program.inputs; ++operand) {
    const Strides& strides = indexer.strides[operand];
    wide = wide && (strides[0] == 0 || packs_along(0, indexer, strides, operands[operand].data, kWidePack));
  }
  wide ? launch_map<float, kWidePack>(*this, stream) : launch_map<float, 1>(*this, stream);
}

}  // namespace wick::kernels
