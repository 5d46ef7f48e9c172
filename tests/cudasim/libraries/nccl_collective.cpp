#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

#include <wick/kernels/runtime/element.h>
#include <wick/tests/cudasim/libraries/nccl_collective.h>
#include <wick/tests/cudasim/machine/machine.h>
#include <wick/tests/cudasim/machine/memory.h>

namespace cudasim {
namespace {

using Kind = Collective::Kind;

/// Calls `body.template operator()<T>(name)`.
template <class Body>
auto with_type(ncclDataType_t type, Body body) {
  switch (type) {
    case ncclInt8: return body.template operator()<int8_t>("int8");
    case ncclUint8: return body.template operator()<uint8_t>("uint8");
    case ncclInt32: return body.template operator()<int32_t>("int32");
    case ncclUint32: return body.template operator()<uint32_t>("uint32");
    case ncclInt64: return body.template operator()<int64_t>("int64");
    case ncclUint64: return body.template operator()<uint64_t>("uint64");
    case ncclFloat16: return body.template operator()<wick::Float16>("float16");
    case ncclBfloat16: return body.template operator()<wick::BFloat16>("bfloat16");
    case ncclFloat32: return body.template operator()<float>("float32");
    case ncclFloat64: return body.template operator()<double>("float64");
    default: throw Refusal{ncclInvalidArgument, "the data type is invalid, or one that the simulator lacks"};
  }
}

size_t bytes_of(const Collective& collective) {
  return collective.count * with_type(collective.type, []<class T>(const char*) { return sizeof(T); });
}

/// Like NCCL, it rounds every partial result to T, and scales floating inputs before it averages them.
template <class T>
void reduce(const std::vector<std::string_view>& inputs, ncclRedOp_t reduction, T* output, size_t count) {
  using Wide = std::conditional_t<std::is_arithmetic_v<T>, T, float>;
  const auto ranks = static_cast<Wide>(inputs.size());
  const auto input = [&](size_t rank, size_t index) {
    T value;
    std::memcpy(&value, inputs[rank].data() + index * sizeof(T), sizeof(T));
    if (reduction == ncclAvg && !std::is_integral_v<T>) value = T(Wide(value) * Wide(T(1 / ranks)));
    return Wide(value);
  };
  for (size_t index = 0; index < count; ++index) {
    Wide total = input(0, index);
    for (size_t rank = 1; rank < inputs.size(); ++rank) {
      const Wide next = input(rank, index);
      if (reduction == ncclMax || reduction == ncclMin) {
        // NaN is dropped, as by fmaxf.
        if (total != total || (reduction == ncclMax ? next > total : next < total)) total = next;
      } else {
        total = Wide(T(reduction == ncclProd ? total * next : total + next));
      }
    }
    output[index] = T(reduction == ncclAvg && std::is_integral_v<T> ? total / ranks : total);
  }
}

}  // namespace

void Collective::check(int rank, int ranks) const {
  require(reduction >= ncclSum && reduction <= ncclAvg, ncclInvalidArgument, "the reduction is invalid");
  require(root >= 0 && root < ranks, ncclInvalidArgument, "the root is not a rank of the communicator");
  const size_t bytes = bytes_of(*this);
  const auto from = reinterpret_cast<uintptr_t>(input);
  const auto to = reinterpret_cast<uintptr_t>(output);
  const bool gathers = kind == Kind::all_gather, scatters = kind == Kind::reduce_scatter;
  require(from + (scatters ? rank * bytes : 0) == to + (gathers ? rank * bytes : 0) ||
              from + (scatters ? ranks : 1) * bytes <= to || from >= to + (gathers ? ranks : 1) * bytes,
          ncclInvalidArgument, "the buffers overlap, but not as those of an operation in place");
}

std::string Collective::description() const {
  constexpr std::array reductions{"sum", "product", "max", "min", "average"};
  const std::string values =
      fmt::format("{} {}", count, with_type(type, []<class T>(const char* name) { return name; }));
  if (kind == Kind::all_reduce)
    return fmt::format("ncclAllReduce ({} of {})", reductions.at(reduction), values);
  if (kind == Kind::reduce_scatter)
    return fmt::format("ncclReduceScatter ({} of {})", reductions.at(reduction), values);
  if (kind == Kind::broadcast) return fmt::format("ncclBroadcast ({} from rank {})", values, root);
  return fmt::format("ncclAllGather ({})", values);
}

std::string Collective::message(int rank, int ranks) const {
  std::string message = description() + '\n';
  if (kind == Kind::broadcast && rank != root) return message;
  const size_t bytes = bytes_of(*this) * (kind == Kind::reduce_scatter ? ranks : 1);
  expose_operand(input, bytes, "the input", Access::read);
  return message.append(static_cast<const char*>(input), bytes);
}

void Collective::finish(const std::vector<std::string>& messages, int rank, int64_t number) const {
  std::vector<std::string_view> inputs;
  for (const std::string_view message : messages) {
    const std::string_view theirs = message.substr(0, message.find('\n'));
    if (theirs != description()) {
      fault("mismatched collectives: number {} is {} on rank {}, but {} on rank {}", number, description(),
            rank, theirs, inputs.size());
    }
    inputs.push_back(
        message.substr(theirs.size() + 1 + (kind == Kind::reduce_scatter ? rank * bytes_of(*this) : 0)));
  }
  expose_operand(output, bytes_of(*this) * (kind == Kind::all_gather ? inputs.size() : 1), "the output",
                 Access::write);
  if (kind == Kind::all_reduce || kind == Kind::reduce_scatter) {
    with_type(type, [&]<class T>(const char*) { reduce(inputs, reduction, static_cast<T*>(output), count); });
    return;
  }
  // In a broadcast, all inputs but the root's are empty.
  auto* next = static_cast<char*>(output);
  for (const std::string_view part : inputs) next = std::ranges::copy(part, next).out;
}

}  // namespace cudasim
