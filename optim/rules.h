#pragma once

#include <string>
#include <vector>

#include <wick/kernels/optimizer/optimizer.h>

namespace wick::optim {

/// PyTorch's names for an update rule and its parts.
struct RuleNames {
  const char* optimizer;
  const char* momentum;
  std::vector<const char*> averages;  ///< In the kernel's order.
};
const RuleNames& names_of(kernels::UpdateRule rule);

/// Throws, naming the option, if one is out of its range.
void check_settings(kernels::UpdateRule rule, const kernels::UpdateSettings& settings);

/// Such as "lr=0.01, momentum=0.9". Options that are zero are left out, but for the rate.
std::string describe_settings(kernels::UpdateRule rule, const kernels::UpdateSettings& settings);

}  // namespace wick::optim
