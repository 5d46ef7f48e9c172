#include <wick/dist/transport/call.h>
#include <wick/kernels/runtime/check.h>

namespace wick::dist {

std::string Call::name() const {
  constexpr std::array kinds = {"all-reduce", "reduce-scatter",  "all-gather", "broadcast",
                                "barrier",    "closing barrier", "error",      "loss"};
  const std::string text = fmt::format("{} {}", kinds.at(static_cast<size_t>(kind)), number);
  return label[0] == 0 ? text : fmt::format("{} ({})", text, label.data());
}

std::string Call::activity() const {
  constexpr std::array reductions = {"sum", "average", "maximum"};
  const std::string data = fmt::format("{} {}", count, to_string(dtype));
  switch (kind) {
    case Kind::all_reduce:
    case Kind::reduce_scatter:
      return fmt::format("is at {}, the {} of {}", name(), reductions.at(static_cast<size_t>(reduction)),
                         data);
    case Kind::all_gather: return fmt::format("is at {} of {}", name(), data);
    case Kind::broadcast: return fmt::format("is at {} of {} from rank {}", name(), data, root);
    case Kind::close: return fmt::format("has finished after {} collectives", number - 1);
    case Kind::give_up: return fmt::format("has stopped with an error after {} collectives", number - 1);
    case Kind::lost: return "has died or lost its connection";
    case Kind::barrier: break;
  }
  return "is at " + name();
}

}  // namespace wick::dist
