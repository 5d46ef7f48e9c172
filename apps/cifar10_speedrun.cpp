// The CIFAR-10 speedrun: 94% in 200 steps, by Keller Jordan's recipe (arXiv 2404.00498, with Muon).

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include <wick/apps/trainer/app.h>
#include <wick/wick.h>

using namespace wick;

namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

data::Transform normalization() {
  return {.mean = {0.4914, 0.4822, 0.4465}, .std = {0.2470, 0.2435, 0.2616}};
}

/// Filters that decorrelate the 2×2 patches of the first 5,000 images, and then their negatives.
Tensor whitening_filters(const data::Dataset& set, Device device) {
  data::Loader loader(set.first(5000), {{.batch_size = 5000}, normalization(), device});
  const Tensor images = loader.next().images;
  const Tensor patches =
      images.unfold(2, 2, 1).unfold(3, 2, 1).permute({0, 2, 3, 1, 4, 5}).flatten(3).flatten(1, 2);
  const Tensor moments = matmul(patches.transpose(1, 2), patches).mean(0) / patches.size(1);
  const auto [values, vectors] = linalg::eigh(moments);
  const Tensor filters = (vectors / (values + 5e-4).sqrt()).transpose(0, 1).reshape({12, 3, 2, 2});
  return cat({filters, -filters});
}

optim::Scheduler falling_to_zero(optim::Optimizer& optimizer, int64_t steps) {
  const auto schedule = [steps](int64_t step, double lr) -> optim::Scheduler::Point {
    return {step < steps ? lr * (1 - static_cast<double>(step) / static_cast<double>(steps)) : 0};
  };
  return {optimizer, schedule, fmt::format("Linear(steps={})", steps)};
}

class Speedrun : public trainer::Classification {
 public:
  Speedrun() : Classification({.label_smoothing = 0.2}) {}

  void prepare(trainer::Setup& setup) override {
    epochs_ = setup.epochs();
    precision_ = setup.job().precision;
    device_ = setup.job().device;

    // The recipe's rates are for a summed loss. The trainer's is a mean, which a loss scaler can't overflow.
    const auto sgd = [batch = static_cast<double>(setup.global_batch())](double lr) {
      return optim::SGDOptions{lr * batch, 0.85, lr > 0 ? 0.004 / (lr * batch) : 0, true};
    };
    const optim::MuonOptions muon{.lr = setup.lr(),
                                  .weight_decay = 0,
                                  .momentum = 0.6,
                                  .ns_steps = 3,
                                  .ns_dtype = exact_muon ? DType::float32 : DType::bfloat16,
                                  .renormalize = true};
    std::vector<Tensor> filters, norms, head, whitening;
    for (const auto& [name, parameter] : setup.model().named_parameters()) {
      auto& group = name.starts_with("whiten.") ? whitening
                    : name.starts_with("head.") ? head
                    : parameter.dim() == 4      ? filters
                                                : norms;
      group.push_back(parameter);
    }
    const auto add = [&](const char* name, const std::vector<optim::RuleGroup>& groups, int64_t epochs) {
      optim::Optimizer& optimizer = setup.add_optimizer(name, optim::Optimizer(groups));
      setup.add_scheduler(name, falling_to_zero(optimizer, epochs * setup.epoch_steps()),
                          trainer::Setup::Every::step);
    };
    add("body", {{filters, muon}, {norms, sgd(bias_lr)}, {head, sgd(head_lr)}}, epochs_);
    add("whiten", {{whitening, sgd(bias_lr)}}, kWhiteningEpochs);

    whitening_bias_ = whitening[1];
    start_clock();
    if (whitens) whitening[0].copy_(whitening_filters(setup.train_set(), device_));
    stop_clock();
  }

  void begin_epoch(nn::Module& /*model*/, int64_t epoch) override {
    whitening_bias_.requires_grad_(epoch < kWhiteningEpochs);
    is_last_epoch_ = epoch + 1 == epochs_;
    start_clock();
  }

  /// Only the last evaluation has views, and only that one is on the clock.
  Tensor evaluate(nn::Module& model, const data::Batch& batch, trainer::Metrics& metrics) override {
    if (!is_last_epoch_) stop_clock();
    options.views = {.flip = is_last_epoch_, .shift = is_last_epoch_, .share = view_share};
    const Autocast autocast(precision_);
    return Classification::evaluate(model, batch, metrics);
  }

  void end_epoch(nn::Module& /*model*/) override { stop_clock(); }

  double bias_lr = 0.053, head_lr = 0.67, view_share = 1;
  bool exact_muon = false, whitens = true;
  double race_seconds = 0;

 private:
  static constexpr int64_t kWhiteningEpochs = 3;

  void start_clock() {
    synchronize(device_);
    started_ = Clock::now();
  }

  void stop_clock() {
    if (!started_) return;
    synchronize(device_);
    race_seconds += seconds_since(*started_);
    started_.reset();
  }

  int64_t epochs_ = 0;
  DType precision_ = DType::float32;
  Device device_ = Device::cpu;
  Tensor whitening_bias_;
  bool is_last_epoch_ = true;
  std::optional<Clock::time_point> started_;
};

}  // namespace

int main(int argc, char** argv) {
  const Clock::time_point start = Clock::now();
  Speedrun task;
  int64_t width = 64;
  double jitter = 0;
  bool silu = false, no_warm_up = false, leads = false;

  trainer::App app{
      .name = "wick-cifar10-speedrun",
      .description = "Trains CIFAR-10 to 94% in the least time. --lr is Muon's, for the filters.",
      .settings = {.dataset = "cifar10",
                   .epochs = 8,
                   .batch_sizes = {2000},
                   .rates = {0.24},
                   .download = true,
                   .gpu_precision = "bf16"}};
  const trainer::Settings& settings = app.settings;
  // clang-format off
  app.flags = {
      {"--epochs,--epoch", &app.settings.epochs, "Passes over the training set; the rates fall over all, so a resume keeps it", {.max = 1e6}},
      {"--width", &width, "The first group's channels; the others have four times as many", {.min = 1, .max = 1024}},
      {"--bias-lr", &task.bias_lr, "SGD's rate for the biases, for a summed loss"},
      {"--head-lr", &task.head_lr, "The same for the last layer"},
      {"--exact-muon", &task.exact_muon, "Makes Muon's Newton-Schulz steps in fp32 instead of bf16"},
      {"--silu", &silu, "SiLU in place of GELU"},
      {"--jitter", &jitter, "The largest change of brightness and of contrast", {.max = 1}},
      {"--view-share", &task.view_share, "The least certain share of the test images, which gets further views", {.max = 1}},
      {"--no-warm-up", &no_warm_up, "On a GPU, leaves out the short run before the timed ones", {.scope = trainer::Scope::job}},
      {"--as-written", trainer::Refused{}, "the speedrun has no mistakes to repeat"}};
  // clang-format on
  app.after_run = [&](const trainer::FitResult& result) {
    if (settings.resume || settings.epochs == 0 || settings.max_steps != trainer::kUnlimited) return;
    fmt::print("By the race's rules, it took {:.3f} s\n", dynamic_cast<Speedrun&>(*result.task).race_seconds);
  };

  const int exit_code = app.run(argc, argv, [&](const trainer::Job& job) {
    leads = job.leads();
    task.whitens = settings.weights.empty();
    data::Transform transform = normalization();
    transform.augment = {data::alternating_flip(), data::random_shift(2)};
    const auto most = static_cast<float>(jitter);
    if (most > 0) transform.augment.push_back(data::color_jitter({.brightness = most, .contrast = most}));
    return trainer::Recipe{
        .name = silu ? "airbench94_silu" : "airbench94",
        .width = static_cast<double>(width),
        .model = [&](int classes) { return models::airbench94(classes, static_cast<int>(width), silu); },
        .sync_batch_norm = true,
        .transform = transform,
        .task = task,
        .warm_up = !no_warm_up,
    };
  });
  if (exit_code == 0 && leads) fmt::print("The whole process took {:.3f} s\n", seconds_since(start));
  return exit_code;
}
