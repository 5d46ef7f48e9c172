#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <wick/apps/tool/optimizer_flags.h>
#include <wick/apps/trainer/support/flag_value.h>

namespace wick::tool {

using trainer::Flag;
using trainer::require;

std::vector<Flag> OptimizerFlags::flags() {
  return {{"--optimizer",
           &name,
           "sgd, adam, adamw, adadelta, rmsprop or muon, which leaves all but the hidden matrices to adamw",
           {.choices = {"sgd", "adam", "adamw", "adadelta", "rmsprop", "muon"}}},
          {"--momentum",
           &momentum,
           "Also Adam's beta1 and Adadelta's rho; 0.9, but 0.95 for muon and 0 for rmsprop",
           {.max = 0.999999}},
          {"--nesterov", &nesterov, "For SGD"},
          {"--weight-decay", &weight_decay, "0.01 for adamw and muon, and 0 for the others"},
          {"--head-lr-factor",
           &head_factor,
           "Multiplies the rate of the last layer, or of a U-Net's decoder",
           {.max = 1e6}}};
}

void OptimizerFlags::complete() {
  if (momentum == kUnset) momentum = name == "muon" ? 0.95 : name == "rmsprop" ? 0 : 0.9;
  if (weight_decay == kUnset) weight_decay = name == "adamw" || name == "muon" ? 0.01 : 0;
  require(!nesterov || (name == "sgd" && momentum > 0), "--nesterov needs --optimizer sgd, with momentum");
}

optim::RuleGroup OptimizerFlags::group(std::vector<Tensor> parameters, double lr) const {
  const auto with = [&](const auto& options) { return optim::RuleGroup(std::move(parameters), options); };
  if (name == "sgd") return with(optim::SGDOptions{lr, momentum, weight_decay, nesterov});
  if (name == "adam")
    return with(optim::AdamOptions{.lr = lr, .beta1 = momentum, .weight_decay = weight_decay});
  if (name == "adamw")
    return with(optim::AdamWOptions{.lr = lr, .beta1 = momentum, .weight_decay = weight_decay});
  if (name == "adadelta")
    return with(optim::AdadeltaOptions{.lr = lr, .rho = momentum, .weight_decay = weight_decay});
  if (name == "rmsprop")
    return with(optim::RMSpropOptions{.lr = lr, .weight_decay = weight_decay, .momentum = momentum});
  return with(optim::AdamWOptions{.lr = lr, .weight_decay = weight_decay});  // For what Muon leaves.
}

optim::Optimizer OptimizerFlags::operator()(const std::vector<Tensor>& all, double lr) const {
  const auto head = all.end() - (head_factor == 1 ? 0 : head_parameters);
  std::vector<Tensor> rest(all.begin(), head);
  std::vector<optim::RuleGroup> groups;
  if (name == "muon") {
    // Muon is for the hidden layers' matrices and filters. The last of all is the head's.
    const auto is_matrix = [](const Tensor& parameter) {
      return parameter.dim() == 2 || parameter.dim() == 4;
    };
    const auto last = std::find_if(all.rbegin(), all.rend(), is_matrix);
    const auto is_hidden = [&](const Tensor& parameter) {
      return is_matrix(parameter) && !parameter.is(*last);
    };
    std::vector<Tensor> hidden;
    std::ranges::copy_if(rest, std::back_inserter(hidden), is_hidden);
    std::erase_if(rest, is_hidden);
    groups.emplace_back(hidden,
                        optim::MuonOptions{.lr = lr,
                                           .weight_decay = weight_decay,
                                           .momentum = momentum,
                                           .adjust_lr = optim::MuonOptions::AdjustLr::match_rms_adamw});
  }
  groups.push_back(group(rest, lr));
  if (head != all.end()) groups.push_back(group({head, all.end()}, lr * head_factor));
  return optim::Optimizer(groups);
}

std::vector<Flag> ScheduleFlags::flags() {
  const Flag::Options some_epochs{.min = 1, .max = 1e6};
  return {{"--schedule",
           &name,
           "constant, step, cosine or one-cycle",
           {.choices = {"constant", "step", "cosine", "one-cycle"}}},
          {"--schedule-epochs", &epochs,
           "The length of cosine and one-cycle; by default --epochs. A resume keeps it, so give it to a run "
           "that may get more epochs",
           some_epochs},
          {"--step-epochs", &step_epochs, "Between the steps of the step schedule; 1", some_epochs},
          {"--gamma", &gamma, "What each of those multiplies the rate by; 0.7"},
          {"--warmup-epochs",
           &warmup_epochs,
           "A linear rise before the schedule; it may be a fraction",
           {.max = 1e6}}};
}

void ScheduleFlags::complete(int64_t run_epochs) {
  const bool ends = name == "cosine" || name == "one-cycle";
  require(ends || epochs == 0, "--schedule-epochs is for --schedule cosine and one-cycle");
  require(name == "step" || (gamma == kUnset && step_epochs == 0),
          "--gamma and --step-epochs are for --schedule step");
  require(name != "one-cycle" || warmup_epochs == 0, "--schedule one-cycle has a warm-up of its own");
  if (gamma == kUnset) gamma = 0.7;
  if (step_epochs == 0) step_epochs = 1;
  if (!ends) return;
  if (epochs == 0) epochs = std::clamp<int64_t>(run_epochs, 1, 1'000'000);
  require(run_epochs <= epochs, fmt::format("--epochs goes beyond the schedule's end, after {}", epochs));
  require(warmup_epochs < static_cast<double>(epochs), "--warmup-epochs leaves no time for the schedule");
}

optim::Scheduler ScheduleFlags::operator()(optim::Optimizer& optimizer, int64_t epoch_steps) const {
  const auto rising = static_cast<int64_t>(warmup_epochs * static_cast<double>(epoch_steps));
  const optim::Warmup warmup{.steps = rising, .start_factor = 1 / static_cast<double>(rising + 1)};
  if (name == "step") return optim::StepLR(optimizer, {step_epochs * epoch_steps, gamma, warmup});
  if (name == "cosine")
    return optim::CosineAnnealingLR(optimizer, {.t_max = epochs * epoch_steps - rising, .warmup = warmup});
  if (name == "one-cycle")
    return optim::OneCycleLR(optimizer, {.total_steps = epochs * epoch_steps, .cycle_momentum = false});
  return optim::LinearLR(optimizer, {warmup.steps, warmup.start_factor});
}

}  // namespace wick::tool
