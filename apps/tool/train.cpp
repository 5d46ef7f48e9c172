#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <memory>

#include <wick/apps/tool/augment_flag.h>
#include <wick/apps/tool/commands.h>
#include <wick/apps/tool/model_flags.h>
#include <wick/apps/trainer/app.h>
#include <wick/apps/trainer/cli/common_flags.h>
#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/datasets/shared_download.h>
#include <wick/apps/trainer/store/checkpoint.h>
#include <wick/core/random.h>
#include <wick/layers/models/catalog.h>

namespace wick::tool {
namespace {

using trainer::Flag;
using trainer::require;

/// Stands for a number that wasn't given.
constexpr double kUnset = -1;

constexpr double kAdamRate = 0.001;

struct OptimizerFlags {
  std::string name = "adamw";
  double momentum = kUnset, weight_decay = kUnset;
  bool nesterov = false;

  std::vector<Flag> flags() {
    return {{"--optimizer",
             &name,
             "sgd, adam, adamw, adadelta, rmsprop or muon",
             {.choices = {"sgd", "adam", "adamw", "adadelta", "rmsprop", "muon"}}},
            {"--momentum",
             &momentum,
             "Also Adam's beta1 and Adadelta's rho; 0.9, but 0.95 for muon and 0 for rmsprop",
             {.max = 0.999999}},
            {"--nesterov", &nesterov, "For SGD"},
            {"--weight-decay", &weight_decay, "0.01 for adamw and muon, and 0 for the others"}};
  }

  void complete() {
    if (momentum == kUnset) momentum = name == "muon" ? 0.95 : name == "rmsprop" ? 0 : 0.9;
    if (weight_decay == kUnset) weight_decay = name == "adamw" || name == "muon" ? 0.01 : 0;
    require(!nesterov || (name == "sgd" && momentum > 0), "--nesterov needs --optimizer sgd, with momentum");
  }

  double usual_rate() const { return name == "sgd" ? 0.01 : name == "adadelta" ? 1 : kAdamRate; }

  optim::Optimizer operator()(const std::vector<Tensor>& all, double lr) const {
    if (name == "sgd") return optim::SGD(all, {lr, momentum, weight_decay, nesterov});
    if (name == "adam") return optim::Adam(all, {.lr = lr, .beta1 = momentum, .weight_decay = weight_decay});
    if (name == "adamw")
      return optim::AdamW(all, {.lr = lr, .beta1 = momentum, .weight_decay = weight_decay});
    if (name == "adadelta")
      return optim::Adadelta(all, {.lr = lr, .rho = momentum, .weight_decay = weight_decay});
    if (name == "rmsprop")
      return optim::RMSprop(all, {.lr = lr, .weight_decay = weight_decay, .momentum = momentum});
    // Muon is for the hidden layers' matrices and filters. The last of those is the head's.
    const auto is_matrix = [](const Tensor& parameter) {
      return parameter.dim() == 2 || parameter.dim() == 4;
    };
    const auto head = std::find_if(all.rbegin(), all.rend(), is_matrix);
    std::vector<Tensor> hidden, rest;
    for (const Tensor& parameter : all)
      (is_matrix(parameter) && !parameter.is(*head) ? hidden : rest).push_back(parameter);
    return optim::Optimizer(
        {{hidden, optim::MuonOptions{.lr = lr,
                                     .weight_decay = weight_decay,
                                     .momentum = momentum,
                                     .adjust_lr = optim::MuonOptions::AdjustLr::match_rms_adamw}},
         {rest, optim::AdamWOptions{.lr = lr, .weight_decay = weight_decay}}});
  }
};

struct ScheduleFlags {
  std::string name = "cosine";
  int64_t epochs = 0, step_epochs = 0;
  double gamma = kUnset, warmup_epochs = 0;

  std::vector<Flag> flags() {
    const Flag::Options some_epochs{.min = 1, .max = 1e6};
    return {{"--schedule",
             &name,
             "constant, step, cosine or one-cycle",
             {.choices = {"constant", "step", "cosine", "one-cycle"}}},
            {"--schedule-epochs", &epochs, "The length of cosine and one-cycle; by default --epochs",
             some_epochs},
            {"--step-epochs", &step_epochs, "Between the steps of the step schedule; 1", some_epochs},
            {"--gamma", &gamma, "What each of those multiplies the rate by; 0.7"},
            {"--warmup-epochs",
             &warmup_epochs,
             "A linear rise before the schedule; it may be a fraction",
             {.max = 1e6}}};
  }

  /// Fills in the defaults, so that a resume notices when the schedule would change.
  void complete(int64_t run_epochs) {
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

  optim::Scheduler operator()(optim::Optimizer& optimizer, int64_t epoch_steps) const {
    const auto rising = static_cast<int64_t>(warmup_epochs * static_cast<double>(epoch_steps));
    const optim::Warmup warmup{.steps = rising, .start_factor = 1 / static_cast<double>(rising + 1)};
    if (name == "step") return optim::StepLR(optimizer, {step_epochs * epoch_steps, gamma, warmup});
    if (name == "cosine")
      return optim::CosineAnnealingLR(optimizer, {.t_max = epochs * epoch_steps - rising, .warmup = warmup});
    if (name == "one-cycle")
      return optim::OneCycleLR(optimizer, {.total_steps = epochs * epoch_steps, .cycle_momentum = false});
    return optim::LinearLR(optimizer, {warmup.steps, warmup.start_factor});
  }
};

Flag rate_flag(trainer::Settings& settings) {
  Flag flag = trainer::common_flags(settings, {"--lr"}).front();
  flag.help += ". By default 0.01 for sgd, 1 for adadelta, and 0.001 for the others";
  return flag;
}

/// Reads `balanced`, or a number for each class.
void weigh_classes(const std::vector<std::string>& words, trainer::ClassificationOptions& options) {
  options.balance_classes = words == std::vector<std::string>{"balanced"};
  if (options.balance_classes) return;
  for (const std::string& word : words) {
    double& weight = options.class_weights.emplace_back(NAN);
    const char* end = word.data() + word.size();
    require(
        std::from_chars(word.data(), end, weight).ptr == end && weight >= 0 && std::isfinite(weight),
        fmt::format("--class-weights takes 'balanced' or a number of at least 0 for each class, but got '{}'",
                    word));
  }
}

/// What the model and its input are unless flags say otherwise: those of the run that is resumed, or of the
/// weights that a new one starts from.
trainer::ModelCard starting_card(const trainer::Job& job, const trainer::Settings& settings,
                                 const std::optional<trainer::ModelCard>& resumed, const std::string& model) {
  constexpr const char* usual_model = "resnet18";
  trainer::ModelCard card;
  if (resumed) {
    card = *resumed;
  } else if (!settings.weights.empty()) {
    const std::string weights =
        trainer::download_on_each_host(*job.ranks, settings.weights, settings.no_download);
    card = trainer::shared_card(*job.ranks, weights, model.empty() ? usual_model : model);
  }
  const auto& all = models::architectures();
  if (std::ranges::count(all, card.model, &models::Architecture::name) == 0 ||
      (!model.empty() && model != card.model))
    card = {.model = usual_model};
  // The run's own way of reading files counts, and not that of its first weights.
  card.framing.upright = true;
  card.framing.migration = {};
  card.framing.on_background = true;
  card.framing.sample_bits = 16;
  card.trained.clear();
  return card;
}

}  // namespace

int train(int argc, const char* const* argv) {
  ModelFlags model;
  OptimizerFlags optimizer;
  ScheduleFlags schedule;
  AugmentFlag augment;
  ViewsFlag views;
  std::vector<std::string> class_weights;
  trainer::Recipe recipe{
      .lines = {
          .epoch = "Epoch {epoch}/{epochs}: training loss {train_loss:.4f}, {held_out} loss {test_loss:.4f}, "
                   "accuracy {correct}/{total} ({test_percent:.2f}%)"}};

  trainer::App app{.name = "wick train",
                   .description =
                       "Trains one of the library's models on an image folder, which --data names, or on a "
                       "published set, which --dataset does. The model is resnet18, unless --model or "
                       "the --weights name another.",
                   .settings = {.epochs = 10, .batch_sizes = {64}, .rates = {}, .download = true}};
  app.flags = trainer::join_flags({
      model.flags(),
      {{"--new-head", &recipe.new_head, "Takes all layers but the last from --weights"},
       {"--freeze-body", &recipe.freeze_body, "Trains only the last layer"},
       augment.flag()},
      optimizer.flags(),
      {rate_flag(app.settings)},
      schedule.flags(),
      {{"--label-smoothing", &recipe.classification.label_smoothing, "Of the training loss", {.max = 1}},
       {"--class-weights", &class_weights, "Of the training loss: balanced, or a number for each class"},
       {"--ema",
        &recipe.average_decay,
        "Evaluates and saves an average of the weights, with this decay for each update",
        {.max = 0.9999999}},
       views.flag(),
       {"--keep-best", &recipe.keep_best,
        "Saves the weights of the epoch with the best validation accuracy, or else test accuracy"},
       {"--patience",
        &recipe.patience,
        "Ends the run this many epochs after its best one",
        {.min = 1, .scope = trainer::Scope::job}},
       {"--clip-grad-norm", &recipe.max_grad_norm, "The gradients' largest joint norm; 0 doesn't clip"},
       {"--accumulate", &recipe.accumulate, "Batches per update", {.min = 1, .max = 1 << 20}},
       {"--sync-batch-norm", &recipe.sync_batch_norm, "Normalizes over all ranks' samples"},
       {"--as-written", trainer::Refused{}, "wick train follows no script"}},
      trainer::folder_flags(app.settings),
  });

  return app.run(argc, argv, [&](const trainer::Job& job) {
    require(!app.settings.weights.empty() || !(recipe.new_head || recipe.freeze_body),
            "--new-head and --freeze-body need --weights");
    const std::optional<trainer::ModelCard> resumed = trainer::resumed_card(*job.ranks, app.settings);
    const trainer::ModelCard card = model.complete(starting_card(job, app.settings, resumed, model.model));
    // When those runs began, every optimizer had Adam's rate.
    if (app.settings.rates.empty())
      app.settings.rates = {resumed && resumed->predates_fingerprints ? kAdamRate : optimizer.usual_rate()};
    if (!recipe.new_head) recipe.known_classes = card.classes;
    schedule.complete(app.settings.epochs);
    recipe.name = card.model;
    recipe.width = card.width;
    recipe.norm_eps = card.norm_eps;
    recipe.metadata = card.layers.to_metadata();
    require(card.unsupported_dropout.empty() || app.settings.no_dropout,
            fmt::format(
                "wick's {} can't train with the published model's {}; add --no-dropout to train without it",
                card.model, card.unsupported_dropout));
    const bool loads_all = !app.settings.weights.empty() && !recipe.new_head;
    recipe.model = [card, loads_all](int classes) {
      const auto skipping = loads_all ? std::make_unique<SkipInitialization>() : nullptr;
      return make_network(card, classes);
    };
    recipe.head = models::architecture(card.model).head;
    optimizer.complete();
    recipe.make_optimizer = optimizer;
    weigh_classes(class_weights, recipe.classification);
    recipe.classification.views = views.chosen();
    recipe.step_scheduler = schedule;
    recipe.framing = card.framing;
    recipe.transform = {.augment = augment.steps(card.framing), .mean = card.mean, .std = card.std};
    // So that run.json has the values, and a resume compares them, however they were chosen.
    model = {card.model, card.width, card.framing.size, card.framing.resize,
             card.mean,  card.std,   model.ignore_exif};
    return recipe;
  });
}

}  // namespace wick::tool
