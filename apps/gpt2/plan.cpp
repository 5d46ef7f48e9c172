#include <algorithm>
#include <bit>
#include <string_view>
#include <utility>

#include <wick/apps/gpt2/plan.h>
#include <wick/kernels/runtime/check.h>

namespace wick::gpt2_app {
namespace {

/// All but the vectors, which are a thousandth of them.
double count_weights(const models::Gpt2Options& model) {
  return (12.0 * model.layers * model.features + model.vocabulary + model.context) * model.features;
}

int64_t power_of_two_up_to(double most) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max(most, 1.0))));
}

/// A weight takes 16 bytes with its gradient and AdamW's state, and some more in copies. A block keeps 16
/// values for each feature of a token, and backward and the evaluation need about three blocks' worth beside
/// them.
double windows_in_gpu(const trainer::Job& job, const models::Gpt2Options& model, int64_t length) {
  const double room = 0.8 * static_cast<double>(gpu_info().memory_bytes) - 22 * count_weights(model) - 2e9;
  const double window =
      16.0 * (model.layers + 3) * model.features * static_cast<double>(length * size_of(job.precision));
  return room / window;
}

}  // namespace

StepPlan plan_step(StepPlan given, const trainer::Job& job, const models::Gpt2Options& model, int64_t length,
                   int64_t windows) {
  const int64_t ranks = job.ranks->size();
  const int64_t step = given.tokens > 0
                           ? given.tokens / length
                           : std::clamp<int64_t>((1 << 19) / length, 1,
                                                 power_of_two_up_to(static_cast<double>(windows) / 100));
  StepPlan plan = given;
  if (given.batch == 0) {
    const double most = job.device == Device::cpu ? 4 : windows_in_gpu(job, model, length);
    const int64_t share = std::max<int64_t>(step / ranks, 1);
    plan.batch = std::min({power_of_two_up_to(most), share, int64_t{64}});
    while (share % plan.batch != 0) --plan.batch;
  }
  const int64_t at_once = plan.batch * ranks * length;
  check(given.tokens % at_once == 0,
        "--step-tokens must be a multiple of {}, which is {} windows of {} on {} ranks", at_once, plan.batch,
        length, ranks);
  plan.accumulate = std::max<int64_t>(step / (plan.batch * ranks), 1);
  plan.tokens = plan.accumulate * at_once;
  return plan;
}

double known_peak(const trainer::Job& job) {
  // The first whose words are in the GPU's name counts.
  constexpr std::pair<std::string_view, double> peaks[] = {{"H100 PCIe", 756}, {"H100 80GB HBM3", 989},
                                                           {"H200 NVL", 835},  {"H100 NVL", 835},
                                                           {"H200", 989},      {"NVIDIA A100", 312}};
  if (job.device == Device::cpu || job.precision == DType::float32) return 0;
  const std::string& name = gpu_info().name;
  if (name.find("MIG") != std::string::npos) return 0;
  for (const auto& [words, peak] : peaks) {
    if (name.find(words) != std::string::npos) return peak;
  }
  return 0;
}

std::string describe_speed(double windows_a_second, const models::Gpt2Options& model, int64_t length,
                           double peak) {
  const double tokens = windows_a_second * static_cast<double>(length);
  // As llm.c counts them: six operations for each weight, and the visible half of attention's.
  const double flops =
      tokens * 6 * (count_weights(model) + static_cast<double>(length) * model.layers * model.features);
  return fmt::format("{:.0f} tokens/s{}", tokens,
                     peak > 0 ? fmt::format(", {:.1f}% of the peak", flops / peak / 1e10) : "");
}

}  // namespace wick::gpt2_app
