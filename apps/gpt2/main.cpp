// GPT-2, from scratch or from published weights, with llm.c's recipe.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <utility>

#include <wick/apps/gpt2/corpus.h>
#include <wick/apps/gpt2/plan.h>
#include <wick/apps/trainer/app.h>
#include <wick/apps/trainer/language_model.h>
#include <wick/apps/trainer/task_for.h>
#include <wick/data/file.h>
#include <wick/kernels/runtime/check.h>

using namespace wick;
using namespace wick::gpt2_app;
using models::Gpt2;

namespace {

struct Predicting : trainer::TaskFor<Gpt2> {
  /// The memory in which the weights were made or loaded is free by now, but in pieces of other sizes.
  void begin_epoch(Gpt2& /*model*/, int64_t epoch) override {
    if (epoch == 0) empty_cache();
  }

  Tensor loss(Gpt2& model, const data::Batch& batch, trainer::Metrics& /*metrics*/) override {
    return model.loss(batch["tokens"], batch["next"], {.ignore_index = nn::kIgnoreNothing});
  }

  /// A last window may be short, so the perplexity is made of sums.
  Tensor evaluate(Gpt2& model, const data::Batch& batch, trainer::Metrics& metrics) override {
    if (!std::exchange(has_shown_calls, true)) show_calls(model, batch["tokens"].options());
    const Tensor sum = model.loss(batch["tokens"], batch["next"], {.reduction = nn::Reduction::sum});
    const Tensor count = batch["next"].ge(0).sum().to(DType::float32);
    metrics.add("perplexity", {stack({sum, count}),
                               [](const Tensor& sums) { return std::exp(sums[0].item() / sums[1].item()); }});
    return mean_over(sum, count);
  }

  /// The run's model.onnx is traced from calls of the model. With two lengths, it takes any.
  static void show_calls(Gpt2& model, const TensorOptions& options) {
    for (const int length : {3, 4})
      model(Tensor::zeros({2, std::min(length, model.options.context)}, options));
  }

  bool has_shown_calls = false;
};

/// What the program's own flags have chosen. A number below its flag's limits wasn't given.
struct Choices {
  std::string weights, tokenizer;
  int64_t layers = 0, features = 0, heads = 0, length = 0, step_tokens = 0, warm_up = -1;
  double weight_decay = 0.1, peak = 0;
};

/// Only matrices decay.
optim::Optimizer adamw(const std::vector<Tensor>& parameters, double lr, double weight_decay) {
  std::vector<optim::Group<optim::AdamWOptions>> groups{
      {{}, {.lr = lr, .beta2 = 0.95, .weight_decay = weight_decay}},
      {{}, {.lr = lr, .beta2 = 0.95, .weight_decay = 0}}};
  for (const Tensor& parameter : parameters)
    groups[parameter.dim() == 2 ? 0 : 1].parameters.push_back(parameter);
  return optim::AdamW(groups);
}

/// A straight rise, and then half a cosine down to 0.
optim::Scheduler schedule(optim::Optimizer& optimizer, int64_t steps, int64_t given_warm_up) {
  const auto warm_up =
      static_cast<double>(given_warm_up >= 0 ? given_warm_up : std::min<int64_t>(700, steps / 10));
  const auto rate = [warm_up, end = static_cast<double>(steps)](int64_t done, double peak) {
    const auto step = static_cast<double>(done);
    const double fallen = (step - warm_up) / std::max(end - warm_up, 1.0);
    return optim::Scheduler::Point{
        peak * (step < warm_up ? (step + 1) / warm_up : (1 + std::cos(std::numbers::pi * fallen)) / 2)};
  };
  return {optimizer, rate, fmt::format("Cosine(steps={}, warm_up={})", steps, warm_up)};
}

/// The model that a run starts from, and its tokenizer.
struct Start {
  Start(const Choices& own, const trainer::Settings& settings) : hub{.offline = settings.no_download} {
    if (!own.weights.empty()) {
      check(own.layers + own.features + own.heads == 0, "--weights decides --layers, --features and --heads");
      stored.emplace(own.weights, hub);
      options = stored->options;
      check(own.length <= options.context, "--length is {}, but {} sees at most {} tokens", own.length,
            own.weights, options.context);
    } else {
      if (own.layers > 0) options.layers = static_cast<int>(own.layers);
      if (own.features > 0) options.features = static_cast<int>(own.features);
      if (own.length > 0) options.context = static_cast<int>(own.length);
      options.heads = own.heads > 0 ? static_cast<int>(own.heads) : std::max(options.features / 64, 1);
      check(options.features % options.heads == 0, "{} features can't form {} --heads", options.features,
            options.heads);
    }
    const std::string named = own.tokenizer.empty() && stored ? stored->tokenizer_file : own.tokenizer;
    if (!named.empty()) take_tokenizer(named);
  }

  void take_tokenizer(const std::string& name) {
    const std::string path = trainer::find_tokenizer(name, hub);
    tokenizer.emplace(path);
    tokenizer_text = data::read_file(path);
    if (!stored) options.vocabulary = static_cast<int>(tokenizer->size());
    check(tokenizer->size() <= options.vocabulary, "{} has {} tokens, but the model only {}", name,
          tokenizer->size(), options.vocabulary);
  }

  std::optional<int64_t> end_token() const {
    if (stored) return stored->end_token;
    return tokenizer ? std::optional<int64_t>(tokenizer->find("<|endoftext|>")) : options.vocabulary - 1;
  }

  trainer::HubOptions hub;
  std::optional<trainer::StoredLanguageModel> stored;
  models::Gpt2Options options;
  std::optional<data::Tokenizer> tokenizer;
  std::string tokenizer_text;
};

trainer::Recipe make_recipe(const trainer::Job& job, trainer::Settings& settings, Choices& own) {
  check(!settings.data.empty(), "name a text file, or shards of tokens, with --data");
  check(settings.batch_sizes.size() <= 1,
        "give one --batch-size, since it doesn't change what a step learns");
  Start start(own, settings);
  const Corpus corpus = read_corpus(settings.data, [&] {
    if (!start.tokenizer) start.take_tokenizer(trainer::kGpt2Tokenizer);
    return *start.tokenizer;
  });
  const models::Gpt2Options options = start.options;
  const int64_t length = own.length > 0 ? own.length : options.context;
  const data::Dataset train = data::token_dataset(corpus.train, {length, options.vocabulary});
  const data::Dataset test = data::token_dataset(corpus.test, {length, options.vocabulary, true});

  const StepPlan plan =
      plan_step({settings.batch_sizes.empty() ? 0 : settings.batch_sizes[0], own.step_tokens}, job, options,
                length, std::min(train.size(), settings.limit_train));
  settings.batch_sizes = {plan.batch};
  own.step_tokens = plan.tokens;
  const double peak = (own.peak > 0 ? own.peak : known_peak(job)) * job.ranks->size();
  return {
      .name = "gpt2",
      .model = [options, stored = start.stored, leads = job.leads()](
                   int) { return stored && leads ? stored->load() : models::gpt2(options); },
      .step_scheduler =
          [&](optim::Optimizer& optimizer, int64_t epoch_steps) {
            return schedule(optimizer, epoch_steps * settings.epochs, own.warm_up);
          },
      .max_grad_norm = 1,
      .dataset = [train, test](data::Split split) { return split == data::Split::train ? train : test; },
      .accumulate = plan.accumulate,
      .lines = {.start = fmt::format("A step has {} tokens, in windows of {}; each rank takes {} at a time",
                                     plan.tokens, length, plan.batch),
                .step = "Step {step} ({percent:.0f}% of epoch {epoch}): loss {loss:.4f}, {speed}"},
      .task = Predicting(),
      .make_optimizer = [&](const std::vector<Tensor>& parameters,
                            double lr) { return adamw(parameters, lr, own.weight_decay); },
      .files = {{"config.json", trainer::language_model_config(options, start.end_token())},
                {"tokenizer.json", start.tokenizer_text}},
      .describe_speed = [=](double windows) { return describe_speed(windows, options, length, peak); },
  };
}

}  // namespace

int main(int argc, char** argv) {
  Choices own;
  trainer::App app{
      .name = "wick-gpt2",
      .description = "Trains GPT-2 on a text or on llm.c's shards of tokens, with llm.c's recipe.",
      .settings = {
          .batch_sizes = {}, .rates = {6e-4}, .data = "", .log_interval = 1, .gpu_precision = "bf16"}};
  using trainer::Scope;
  // clang-format off
  app.flags = {
      {"--data", &app.settings.data, "A text file, a shard, or a folder of train and val shards; a lone file's last tenth is for testing", {.scope = Scope::rank}},
      {"--weights", &own.weights, "hf:OWNER/NAME, such a model's folder, or a run's folder, to start from"},
      {"--tokenizer", &own.tokenizer, "A tokenizer.json, its folder or hf:OWNER/NAME; by default that of --weights, or else GPT-2's"},
      {"--layers", &own.layers, "By default 12", {.min = 1, .max = 1024}},
      {"--features", &own.features, "By default 768", {.min = 1, .max = 65536}},
      {"--heads", &own.heads, "By default one for each 64 features", {.min = 1, .max = 65536}},
      {"--length", &own.length, "The tokens in a window; by default 1024, or the context of --weights", {.min = 1, .max = 1 << 20}},
      {"--step-tokens", &own.step_tokens, "Of an update, on all ranks together; by default 524288, or a hundredth of a smaller set", {.min = 1, .max = 1e9}},
      {"--batch-size,-b", &app.settings.batch_sizes, "Windows per rank at a time; by default up to 64 on a GPU, and 4 on the CPU", {.min = 1, .max = 1 << 20, .scope = Scope::job}},
      {"--warm-up", &own.warm_up, "Updates in which the rate rises; by default 700, or a tenth of a shorter run"},
      {"--weight-decay", &own.weight_decay, "AdamW's, for the matrices"},
      {"--peak-tflops", &own.peak, "Of one rank's device, for the share that is reported; known for A100, H100 and H200", {.min = 1e-6, .scope = Scope::rank}},
  };
  // clang-format on
  return app.run(argc, argv, [&](const trainer::Job& job) { return make_recipe(job, app.settings, own); });
}
