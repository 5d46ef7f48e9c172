#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <memory>

#include <wick/apps/tool/augment_flag.h>
#include <wick/apps/tool/commands.h>
#include <wick/apps/tool/fine_tuning.h>
#include <wick/apps/tool/model_flags.h>
#include <wick/apps/tool/optimizer_flags.h>
#include <wick/apps/tool/tasks/task_kind.h>
#include <wick/apps/trainer/cli/common_flags.h>
#include <wick/apps/trainer/cli/flag_parser.h>
#include <wick/apps/trainer/cli/program.h>
#include <wick/apps/trainer/cli/sweep.h>
#include <wick/apps/trainer/datasets/shared_download.h>
#include <wick/apps/trainer/store/checkpoint.h>
#include <wick/apps/trainer/store/onnx_network.h>
#include <wick/apps/trainer/store/run_files.h>
#include <wick/apps/trainer/support/signals.h>
#include <wick/core/random.h>
#include <wick/dist/exchange.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/models/catalog.h>

namespace wick::tool {
namespace {

using trainer::Flag;
using trainer::require;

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
    card = trainer::shared_card(*job.ranks, weights, model, usual_model);
  }
  const auto& all = models::architectures();
  const bool is_known = card.model == trainer::kOnnxModel ||
                        std::ranges::count(all, card.model, &models::Architecture::name) > 0;
  if (!is_known || (!model.empty() && model != card.model)) card = {.model = usual_model, .task = card.task};
  // The run's own way of reading files counts, and not that of its first weights.
  card.framing.upright = true;
  card.framing.migration = {};
  card.framing.on_background = true;
  card.framing.sample_bits = 16;
  card.trained.clear();
  return card;
}

/// The command's flags, and the stages in which they become a recipe.
class TrainCommand {
 public:
  int run(int argc, const char* const* argv) {
    const trainer::Program program{
        "wick train",
        "Trains one of the library's models on an image folder, which --data names, or on a published set, "
        "which --dataset does. The model is resnet18, unless --model or the --weights name another. With "
        "--weights, what isn't given is chosen from the data: a batch of 8 to 64 that makes 8 updates an "
        "epoch, 10 to 30 epochs that make 120 updates, or 400 for a U-Net, and a rate that falls for small "
        "batches. Unless --lr is given, a new head gets ten times the rate, and learns alone for the first "
        "fifth of the epochs.",
        settings_, with_common_flags(flags(), settings_), true};
    return program.run(argc, argv, [&](trainer::Invocation& job) {
      check_usage(job, [&] { prepare(job); });
      job.settings = settings_;
      job.flags = values_of(program.flags);
      for (const std::string& note : job.notes) {
        if (job.leads()) fmt::print("{}\n", note);
      }
      const trainer::RunData sets = task_named(card_.task).read_sets(job, recipe_, card_);
      settings_ = job.settings;
      if (!settings_.weights.empty() && !resumes_) fine_tune(program, job, sets.train.size());
      check_usage(job, [&] { finish_recipe(job.device); });

      job.settings = settings_;
      std::ranges::transform(values_of(program.flags), job.flags, job.flags.begin(),
                             [](trainer::FlagValue now, const trainer::FlagValue& before) {
                               now.scope = before.scope;  // Reading an earlier release's data may change one.
                               return now;
                             });
      sweep(job, recipe_, sets, {.stop_requested = trainer::stop_requested});
    });
  }

 private:
  std::vector<Flag> flags() {
    return trainer::join_flags({
        model_.flags(),
        {{"--new-head", &recipe_.new_head,
          "Takes all layers but the last from --weights; the default if they have other classes"},
         {"--freeze-body", &recipe_.freeze_body, "Trains only the last layer, or a U-Net's decoder"},
         {"--freeze-epochs", &recipe_.frozen_epochs, "Trains only that in so many first epochs"},
         augment_.flag()},
        optimizer_.flags(),
        {rate_flag(settings_)},
        schedule_.flags(),
        {{"--label-smoothing", &recipe_.classification.label_smoothing, "Of the training loss", {.max = 1}},
         {"--class-weights", &class_weights_,
          "Of the training loss: balanced, or a number for each class, in the order of their names"},
         {"--ema",
          &recipe_.average_decay,
          "Evaluates and saves an average of the weights, with this decay for each update",
          {.max = 0.9999999}},
         views_.flag(),
         {"--keep-best", &recipe_.keep_best,
          "Saves the weights of the epoch with the best validation score, or else test score"},
         {"--patience",
          &recipe_.patience,
          "Ends the run this many epochs after its best one",
          {.min = 1, .scope = trainer::Scope::job}},
         {"--clip-grad-norm", &recipe_.max_grad_norm, "The gradients' largest joint norm; 0 doesn't clip"},
         {"--accumulate", &recipe_.accumulate, "Batches per update", {.min = 1, .max = 1 << 20}},
         {"--sync-batch-norm", &recipe_.sync_batch_norm, "Normalizes over all ranks' samples"},
         {"--as-written", trainer::Refused{}, "wick train follows no script"}},
        trainer::folder_flags(settings_),
    });
  }

  /// All that doesn't depend on the data, so that a wrong flag is reported before that is read.
  void prepare(const trainer::Invocation& job) {
    require(!settings_.weights.empty() ||
                (!recipe_.new_head && !recipe_.freeze_body && recipe_.frozen_epochs == 0),
            "--new-head, --freeze-body and --freeze-epochs need --weights");
    const std::optional<trainer::ModelCard> resumed = trainer::resumed_card(*job.ranks, settings_);
    resumes_ = resumed.has_value();
    first_card_ = starting_card(job, settings_, resumed, model_.model);
    if (!resumes_ && first_card_.task.empty()) model_.task = task_of_data(settings_, model_.task);
    if (first_card_.model == trainer::kOnnxModel) read_graph(job);
    card_ = model_.complete(first_card_, graph_.get());
    require(!graph_ || !card_.segments(),
            "a model that is known only as a graph can't be trained to segment");
    warn_of_guessed_normalization(job, model_, first_card_, card_);
    // A crop could cut off what a label or a number is about.
    if (card_.task != first_card_.task && !card_.task.empty() && model_.resize == 0) {
      card_.framing.stretch = true;
      card_.framing.resize = card_.framing.size;
    }
    if (card_.task != first_card_.task || (recipe_.new_head && !resumes_)) {
      card_.classes = {};
      card_.output_mean = card_.output_std = {};
      card_.masks = {};
    }
    require(card_.unsupported_dropout.empty() || settings_.no_dropout,
            fmt::format(
                "wick's {} can't train with the published model's {}; add --no-dropout to train without it",
                card_.model, card_.unsupported_dropout));
    // When those runs began, every optimizer had Adam's rate.
    if (settings_.rates.empty())
      settings_.rates = {resumed && resumed->predates_fingerprints ? kAdamRate : optimizer_.usual_rate()};
    ScheduleFlags(schedule_).complete(settings_.epochs);
    optimizer_.complete();
    weigh_classes(class_weights_, recipe_.classification);
    recipe_.classification.views = views_.chosen(card_);
    require(card_.task.empty() || (class_weights_.empty() && recipe_.classification.label_smoothing == 0),
            "--class-weights and --label-smoothing are only for classification");
    require(card_.segments() || settings_.ignore_value.empty(), "--ignore-value is only for segmentation");
    recipe_.framing = card_.framing;
    recipe_.transform = {.augment = augment_.steps(card_.framing), .mean = card_.mean, .std = card_.std};
    // So that run.json has the values, and a resume compares them, however they were chosen.
    model_ = {graph_ ? "" : card_.model,
              card_.width,
              card_.framing.size,
              card_.framing.resize,
              card_.mean,
              card_.std,
              model_.ignore_exif,
              card_.task.empty() ? kClassification : card_.task};
  }

  /// Each rank builds its model from the file, even to resume.
  void read_graph(const trainer::Job& job) {
    require(!settings_.weights.empty(), "the run's model is a graph, so name that again with --weights");
    dist::fail_together(*job.ranks, [&] {
      graph_ = std::make_shared<trainer::Weights>(settings_.weights);
      graph_->onnx_model();
      std::error_code is_absent;
      check(!std::filesystem::equivalent(graph_->onnx_path, settings_.out + trainer::kOnnxFile, is_absent),
            "the run would replace {}, which it needs until it ends; name another --out", graph_->onnx_path);
    });
  }

  /// The choices join the run's command. A resume takes them from there, and so makes none itself.
  void fine_tune(const trainer::Program& program, trainer::Invocation& job, int64_t samples) const {
    const bool new_head = recipe_.new_head || needs_new_head(job, first_card_, card_);
    const std::vector<std::string> chosen = fine_tuning_arguments(job, samples, new_head, recipe_, optimizer_,
                                                                  task_named(card_.task).fine_tuning_steps());
    program.add_arguments(chosen, job);
    if (job.leads() && !chosen.empty())
      fmt::print("Choosing for {} training pictures: {}\n", samples, fmt::join(chosen, " "));
  }

  void use_architecture() {
    const bool loads_all = !settings_.weights.empty() && !recipe_.new_head;
    recipe_.model = [card = card_, loads_all](int classes) {
      const auto skipping = loads_all ? std::make_unique<SkipInitialization>() : nullptr;
      return make_network(card, classes);
    };
    const SkipInitialization only_keys;
    optimizer_.head_parameters = std::ssize(make_network(card_, 1).get_submodule(recipe_.head).parameters());
  }

  void use_graph(Device device) {
    // A checkpoint replaces the last layer anyway.
    recipe_.model = [graph = graph_, card = card_, new_head = recipe_.new_head || resumes_,
                     device](int classes) {
      return tunable_network(graph->onnx_model(), graph->onnx_path, card, classes, new_head, device);
    };
    optimizer_.head_parameters = 2;  // A linear layer's weight and bias.
  }

  void finish_recipe(Device device) {
    recipe_.name = card_.model;
    recipe_.width = card_.width;
    recipe_.norm_eps = card_.norm_eps;
    recipe_.head = head_of(card_);
    graph_ ? use_graph(device) : use_architecture();
    recipe_.make_optimizer = optimizer_;
    schedule_.complete(settings_.epochs);
    recipe_.step_scheduler = schedule_;
    recipe_.goal = task_named(card_.task).goal();
    check_recipe(recipe_, settings_);
  }

  trainer::Settings settings_ = {.epochs = 10, .batch_sizes = {64}, .rates = {}, .download = true};
  trainer::Recipe recipe_;
  ModelFlags model_;
  OptimizerFlags optimizer_;
  ScheduleFlags schedule_;
  AugmentFlag augment_;
  ViewsFlag views_;
  std::vector<std::string> class_weights_;
  trainer::ModelCard first_card_, card_;  ///< That of the weights or the checkpoint, and the run's own.
  std::shared_ptr<const trainer::Weights> graph_;  ///< Only for a model that is known only as a graph.
  bool resumes_ = false;
};

}  // namespace

int train(int argc, const char* const* argv) { return TrainCommand().run(argc, argv); }

}  // namespace wick::tool
