#pragma once

#include <string>
#include <vector>

#include <wick/kernels/optimizer/optimizer.h>
#include <wick/optim/update_rule.h>

namespace wick::optim {

/// A built-in rule. Its arithmetic is in the optimizer's kernel, which serves all such groups in one launch.
class FusedRule final : public UpdateRule {
 public:
  FusedRule(kernels::UpdateKind which, const kernels::UpdateSettings& options)
      : kind(which), settings(options) {}

  std::string name() const override;
  NamedTensors initial_state(const Tensor& parameter) const override;
  bool is_elementwise() const override { return true; }
  /// Throws, since only that launch can apply this rule.
  void update(const Update& update) override;

  kernels::UpdateKind kind;
  kernels::UpdateSettings settings;
};

/// A numeric option of a group, under PyTorch's name.
struct NamedSetting {
  const char* name;
  double kernels::UpdateSettings::* member;
};

/// Those that a rule of this kind has. The rate and the momentum come first.
std::vector<NamedSetting> settings_of(kernels::UpdateKind kind);

/// Throws, naming the optimizer and the option, if one is out of its range.
void check_settings(const std::string& optimizer, kernels::UpdateKind kind,
                    const kernels::UpdateSettings& settings);

/// Such as "lr=0.01, momentum=0.9". Options that are zero are left out, but for the rate.
std::string describe_settings(kernels::UpdateKind kind, const kernels::UpdateSettings& settings);

}  // namespace wick::optim
