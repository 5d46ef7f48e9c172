#include <fmt/ranges.h>

#include <cmath>

#include <wick/apps/trainer/checkpoint.h>
#include <wick/apps/trainer/learner.h>
#include <wick/apps/trainer/source.h>
#include <wick/apps/trainer/terminal.h>
#include <wick/apps/trainer/weights.h>
#include <wick/core/autograd.h>
#include <wick/core/random.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/layers.h>

namespace wick::trainer {
namespace {

void load_weights(nn::Module& model, const Run& run) {
  const Recipe& recipe = run.recipe;
  const Weights weights(run.job.settings.weights);
  const int64_t theirs = weights.classes_of(recipe.head);
  check(recipe.new_head || theirs == 0 || theirs == std::ssize(run.train_set.classes()),
        "{} was made for {} classes, but {} has {}; add --new-head", weights.path, theirs,
        data_name(run.job.settings, run.recipe), run.train_set.classes().size());
  weights.load_into(model, recipe.new_head ? recipe.head : "");

  const ModelCard card = weights.card();
  if (!card.mean.empty() && (card.mean != recipe.transform.mean || card.std != recipe.transform.std)) {
    warn(run.job, fmt::format("{} was trained with another normalization: mean {} and std {}", weights.path,
                              fmt::join(card.mean, ","), fmt::join(card.std, ",")));
  }
}

/// Passes an empty batch through, which checks every shape before anything is written.
void check_fits_images(nn::Module& model, const Run& run) {
  Shape shape = run.train_set.shape();
  shape[0] = 0;
  const NoGrad no_grad;
  try {
    model.eval()(Tensor::empty(shape));
  } catch (const Error& error) {
    fail("{} can't take the {}x{}x{} images of {}: {}", run.recipe.name, shape[1], shape[2], shape[3],
         data_name(run.job.settings, run.recipe), error.what());
  }
}

std::shared_ptr<nn::Module> make_model(const Run& run) {
  const Invocation& job = run.job;
  std::shared_ptr<nn::Module> model;
  dist::fail_together(*job.ranks, [&] {
    manual_seed(job.settings.seed);
    model = run.recipe.model(static_cast<int>(run.train_set.classes().size())).module;
    check_fits_images(*model, run);
    // DistributedDataParallel passes the weights on, and a checkpoint replaces them.
    const bool has_checkpoint = job.settings.resume && holds_a_checkpoint(run.folder);
    if (job.leads() && !job.settings.weights.empty() && !has_checkpoint) load_weights(*model, run);
    model->to(job.device);
  });
  for (const auto& [name, parameter] : model->named_parameters()) {
    if (run.recipe.freeze_body && !name.starts_with(run.recipe.head + ".")) parameter.requires_grad_(false);
  }
  if (run.recipe.sync_batch_norm) nn::convert_sync_batchnorm(*model, job.ranks);
  model->apply([&](nn::Module& layer) {
    auto* dropout = dynamic_cast<nn::Dropout*>(&layer);
    if (dropout != nullptr && job.settings.no_dropout) dropout->p = 0;
  });
  return model;
}

struct MakeOptimizer {
  std::vector<Tensor> parameters;
  double lr;

  template <class Kind, class Options>
  optim::Optimizer make(Options options) const {
    options.lr = lr;
    return Kind(parameters, options);
  }
  optim::Optimizer operator()(optim::SGDOptions options) const { return make<optim::SGD>(options); }
  optim::Optimizer operator()(optim::AdamOptions options) const { return make<optim::Adam>(options); }
  optim::Optimizer operator()(optim::AdamWOptions options) const { return make<optim::AdamW>(options); }
  optim::Optimizer operator()(optim::AdadeltaOptions options) const { return make<optim::Adadelta>(options); }
};

void add_with_prefix(NamedTensors& all, const std::string& prefix, const NamedTensors& part) {
  for (const auto& [name, tensor] : part) all.push_back({prefix + name, tensor});
}

NamedTensors with_prefix(const NamedTensors& all, const std::string& prefix) {
  NamedTensors part;
  for (const auto& [name, tensor] : all) {
    if (name.starts_with(prefix)) part.push_back({name.substr(prefix.size()), tensor});
  }
  return part;
}

}  // namespace

Learner::Learner(const Run& run)
    : recipe(run.recipe),
      model(make_model(run)),
      replicas(
          model->named_parameters(), model->named_buffers(), run.job.ranks,
          {.bucket_bytes = static_cast<int64_t>(std::ceil(run.job.settings.bucket_megabytes * (1 << 20))),
           .bf16_gradients = run.job.settings.bf16_gradients}),
      optimizer(std::visit(MakeOptimizer{model->parameters(), run.lr}, run.recipe.optimizer)),
      scaler(run.job.device, {.enabled = run.job.precision == DType::float16}) {
  if (recipe.max_grad_norm > 0) optimizer.set_max_grad_norm(recipe.max_grad_norm);
  if (recipe.scheduler) scheduler = recipe.scheduler(optimizer);
  if (recipe.step_scheduler) scheduler = recipe.step_scheduler(optimizer, run.epoch_steps());
  train();
}

void Learner::train() const {
  model->train().apply([&](nn::Module& layer) {
    if (recipe.freeze_body && dynamic_cast<nn::BatchNorm*>(&layer) != nullptr) layer.eval();
  });
}

NamedTensors Learner::state_dict() const {
  NamedTensors state;
  add_with_prefix(state, "model.", model->state_dict());
  add_with_prefix(state, "optimizer.", optimizer.state_dict());
  if (scheduler) add_with_prefix(state, "scheduler.", scheduler->state_dict());
  add_with_prefix(state, "scaler.", scaler.state_dict());
  return state;
}

void Learner::load_state_dict(const NamedTensors& state) {
  model->load_state_dict(with_prefix(state, "model."));
  optimizer.load_state_dict(with_prefix(state, "optimizer."));
  if (scheduler) scheduler->load_state_dict(with_prefix(state, "scheduler."));
  scaler.load_state_dict(with_prefix(state, "scaler."));
}

std::optional<std::string> Learner::diverged() const {
  for (const auto& [name, tensor] : model->state_dict()) {
    if (!std::isfinite(tensor.sum().item())) return name;
  }
  return std::nullopt;
}

}  // namespace wick::trainer
