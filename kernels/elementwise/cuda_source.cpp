// Writes the source and the arguments of a compiled Map.

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <span>

#include <wick/kernels/compiler/generated_kernel.h>
#include <wick/kernels/elementwise/compiled.h>
#include <wick/kernels/loops/packs.h>

namespace wick::kernels {
namespace {

const char* element_type_name(DType dtype) {
  switch (dtype) {
    case DType::float32: return "float";
    case DType::float16: return "Float16";
    case DType::bfloat16: return "BFloat16";
    case DType::int64: return "int64_t";
    case DType::uint8:
    case DType::boolean: return "uint8_t";
  }
  __builtin_unreachable();
}

std::span<const Map::Operand> operands_of(const Map& op) {
  return std::span(op.operands).first(op.program.outputs + op.program.inputs);
}

unsigned moving_dims(const Map& op, int operand) {
  unsigned bits = 0;
  for (int dim = 0; dim < op.indexer.dims; ++dim)
    bits |= op.indexer.strides[operand][dim] != 0 ? 1U << dim : 0;
  return bits;
}

PackAccess access_of(const Map& op, int operand, int pack_size) {
  const void* data = op.operands[operand].data;
  if (data == nullptr) return PackAccess::number;
  const Strides& strides = op.indexer.strides[operand];
  // Packs are cut from all elements in their order, so they cross the ends of rows of other lengths.
  const bool stays_in_row = op.indexer.sizes[0] % pack_size == 0;
  if (strides[0] == 0 && (stays_in_row || moving_dims(op, operand) == 0)) return PackAccess::repeated;

  bool is_flat = pack_size == 1 || aligned(data);
  bool is_along_row = is_flat && stays_in_row && strides[0] == 1;
  for (int64_t dim = 0, dense = 1; dim < op.indexer.dims; dense *= op.indexer.sizes[dim++]) {
    is_flat = is_flat && strides[dim] == dense;
    is_along_row = is_along_row && (dim == 0 || strides[dim] % pack_size == 0);
  }
  if (is_flat) return PackAccess::flat;
  return is_along_row ? PackAccess::along_row : PackAccess::scattered;
}

/// So many elements fill 16 bytes of the narrowest floating operand. A thread takes only one if it would have
/// to store them singly, since a warp's stores are then neighbours.
int pack_size_of(const Map& op) {
  const auto has_16_bits = [](const Map::Operand& each) { return size_of(each.dtype) == 2; };
  const int size = std::ranges::any_of(operands_of(op), has_16_bits) ? 8 : 4;
  return access_of(op, 0, size) == PackAccess::scattered ? 1 : size;
}

/// Enough for four loads at a time. A long program is bound by its arithmetic, and would only get longer
/// code.
int packs_in_flight(const Map& op, int pack_size) {
  int loads = 0;
  for (int input = 0; input < op.program.inputs; ++input) {
    const PackAccess access = access_of(op, op.program.outputs + input, pack_size);
    loads += access == PackAccess::number || access == PackAccess::repeated ? 0 : 1;
  }
  constexpr int most_steps = 512;
  const int affordable = std::max(1, most_steps / (pack_size * op.program.length));
  return loads == 0 ? 1 : std::min(affordable, static_cast<int>(ceil_div(4, loads)));
}

}  // namespace

bool can_be_compiled(const Map& op) {
  // Integers wrap around in the interpreter, where a compiler could assume that they never overflow.
  if (op.integer || op.indexer.count == 0 || op.indexer.count > INT32_MAX) return false;
  return std::ranges::all_of(std::span(op.indexer.strides).first(operands_of(op).size()),
                             [&](const Strides& strides) {
                               int64_t last = 0;
                               for (int dim = 0; dim < op.indexer.dims; ++dim)
                                 last += (op.indexer.sizes[dim] - 1) * strides[dim];
                               return last <= INT32_MAX && std::ranges::min(strides) >= 0;
                             });
}

MapSource::MapSource(const Map& op) {
  const Program& program = op.program;
  const int pack_size = pack_size_of(op);
  const int in_flight = packs_in_flight(op, pack_size);
  elements_per_thread = pack_size * in_flight;

  const auto out = std::back_inserter(text);
  const auto write_list = [&](int count, auto write_item) {
    text += ",\n      List<";
    for (int item = 0; item < count; ++item) {
      if (item > 0) text += ", ";
      write_item(item);
    }
    text += ">";
  };
  const auto write_operand = [&](int operand, int slot) {
    const PackAccess access = access_of(op, operand, pack_size);
    fmt::format_to(out, "Operand<{}, {}, {}, PackAccess({}), {}>", operand, slot,
                   access == PackAccess::number ? "float" : element_type_name(op.operands[operand].dtype),
                   static_cast<int>(access), access == PackAccess::flat ? 0 : moving_dims(op, operand));
  };
  fmt::format_to(out, R"(#include <wick/kernels/elementwise/cuda_compiled.h>
using namespace wick;
using namespace wick::kernels;
using namespace wick::kernels::compiled;
extern "C" __global__ void __launch_bounds__(kBlock) {}(const __grid_constant__ CompiledMapArguments map) {{
  compiled::run<{}, {})",
                 GeneratedKernel::kName, pack_size, in_flight);
  write_list(program.outputs, [&](int output) { write_operand(output, program.results[output]); });
  write_list(program.inputs, [&](int input) { write_operand(program.outputs + input, input); });
  write_list(program.length, [&](int step) {
    const auto& [code, result, arguments] = program.code[step];
    fmt::format_to(out, "Step<{}, {}, {}, {}, {}>", static_cast<int>(code), result, arguments[0],
                   arguments[1], arguments[2]);
  });
  text += ">(map);\n}\n";
}

CompiledMapArguments compiled_arguments(const Map& op) {
  CompiledMapArguments arguments = {};
  arguments.count = static_cast<uint32_t>(op.indexer.count);
  for (int dim = 0; dim < op.indexer.dims; ++dim)
    arguments.sizes[dim] = Divisor<uint32_t>(op.indexer.sizes[dim]);
  std::ranges::copy(op.program.constants, arguments.constants);
  for (int operand = 0; operand < std::ssize(operands_of(op)); ++operand) {
    CompiledMapArguments::Operand& own = arguments.operands[operand];
    own.data = op.operands[operand].data;
    own.number = op.operands[operand].real;
    std::ranges::copy(op.indexer.strides[operand], own.strides);
  }
  return arguments;
}

}  // namespace wick::kernels
