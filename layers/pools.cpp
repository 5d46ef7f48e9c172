// The pools' modules.
#include <wick/core/ops/arguments.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/layers.h>

namespace wick::nn {
namespace {

std::string describe_pool(const char* name, Size2 window, const PoolOptions& options) {
  return fmt::format("{}({}{}{}{}{})", name, describe_size(window),
                     describe_option("stride", options.stride.value_or(window), window),
                     describe_option("padding", options.padding, 0),
                     describe_option("dilation", options.dilation, 1),
                     options.ceil_mode ? ", ceil_mode=true" : "");
}

}  // namespace

std::string MaxPool2d::describe() const { return describe_pool("MaxPool2d", window, options); }
std::string AvgPool2d::describe() const { return describe_pool("AvgPool2d", window, options); }
std::string AdaptiveAvgPool2d::describe() const {
  return fmt::format("AdaptiveAvgPool2d({})", describe_size(output));
}

}  // namespace wick::nn
