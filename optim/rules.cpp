#include <array>
#include <cmath>
#include <utility>

#include <wick/kernels/runtime/check.h>
#include <wick/optim/optimizer.h>
#include <wick/optim/rules.h>

namespace wick::optim {
namespace {

using kernels::UpdateRule;
using kernels::UpdateSettings;

UpdateSettings settings_of(const SGDOptions& options) {
  return {.lr = options.lr,
          .weight_decay = options.weight_decay,
          .momentum = options.momentum,
          .nesterov = options.nesterov};
}

UpdateSettings settings_of(const AdadeltaOptions& options) {
  return {
      .lr = options.lr, .weight_decay = options.weight_decay, .momentum = options.rho, .eps = options.eps};
}

template <class AdamOrAdamW>
UpdateSettings settings_of(const AdamOrAdamW& options) {
  return {.lr = options.lr,
          .weight_decay = options.weight_decay,
          .momentum = options.beta1,
          .beta2 = options.beta2,
          .eps = options.eps};
}

template <class Options>
std::vector<Group<UpdateSettings>> translate(const std::vector<Group<Options>>& groups) {
  std::vector<Group<UpdateSettings>> translated;
  translated.reserve(groups.size());
  for (const auto& group : groups) translated.push_back({group.parameters, settings_of(group.options)});
  return translated;
}

template <class Options>
std::vector<Group<Options>> one_group(std::vector<Tensor> parameters, const Options& options) {
  return {Group<Options>{std::move(parameters), options}};
}

std::array<std::pair<const char*, double>, 5> named_values(UpdateRule rule, const UpdateSettings& settings) {
  return {{{"lr", settings.lr},
           {names_of(rule).momentum, settings.momentum},
           {"beta2", settings.beta2},
           {"eps", settings.eps},
           {"weight_decay", settings.weight_decay}}};
}

}  // namespace

const RuleNames& names_of(UpdateRule rule) {
  static const std::array<RuleNames, 4> names = {{{"SGD", "momentum", {"momentum_buffer"}},
                                                  {"Adam", "beta1", {"exp_avg", "exp_avg_sq"}},
                                                  {"AdamW", "beta1", {"exp_avg", "exp_avg_sq"}},
                                                  {"Adadelta", "rho", {"square_avg", "acc_delta"}}}};
  return names.at(static_cast<size_t>(rule));
}

void check_settings(UpdateRule rule, const UpdateSettings& settings) {
  const char* optimizer = names_of(rule).optimizer;
  for (const auto& [name, value] : named_values(rule, settings)) {
    check(std::isfinite(value) && value >= 0, "{}: {} must be finite and at least 0, but is {}", optimizer,
          name, value);
  }
  check(!kernels::is_adam(rule) || (settings.momentum < 1 && settings.beta2 < 1),
        "{}: beta1 and beta2 must be below 1, but are {} and {}", optimizer, settings.momentum,
        settings.beta2);
  check(rule != UpdateRule::adadelta || settings.momentum <= 1, "Adadelta: rho must be at most 1, but is {}",
        settings.momentum);
  check(!settings.nesterov || settings.momentum > 0, "SGD: nesterov needs a momentum above 0");
}

std::string describe_settings(UpdateRule rule, const UpdateSettings& settings) {
  std::string text;
  for (const auto& [name, value] : named_values(rule, settings)) {
    if (text.empty() || value != 0) text += fmt::format("{}{}={}", text.empty() ? "" : ", ", name, value);
  }
  return settings.nesterov ? text + ", nesterov=true" : text;
}

SGD::SGD(const std::vector<Group<SGDOptions>>& groups) : Optimizer(UpdateRule::sgd, translate(groups)) {}
SGD::SGD(std::vector<Tensor> parameters, const SGDOptions& options)
    : SGD(one_group(std::move(parameters), options)) {}

Adam::Adam(const std::vector<Group<AdamOptions>>& groups) : Optimizer(UpdateRule::adam, translate(groups)) {}
Adam::Adam(std::vector<Tensor> parameters, const AdamOptions& options)
    : Adam(one_group(std::move(parameters), options)) {}

AdamW::AdamW(const std::vector<Group<AdamWOptions>>& groups)
    : Optimizer(UpdateRule::adamw, translate(groups)) {}
AdamW::AdamW(std::vector<Tensor> parameters, const AdamWOptions& options)
    : AdamW(one_group(std::move(parameters), options)) {}

Adadelta::Adadelta(const std::vector<Group<AdadeltaOptions>>& groups)
    : Optimizer(UpdateRule::adadelta, translate(groups)) {}
Adadelta::Adadelta(std::vector<Tensor> parameters, const AdadeltaOptions& options)
    : Adadelta(one_group(std::move(parameters), options)) {}

}  // namespace wick::optim
