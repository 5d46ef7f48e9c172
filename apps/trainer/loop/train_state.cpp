#include <algorithm>
#include <cmath>
#include <random>
#include <unordered_map>

#include <wick/apps/trainer/loop/device_metrics.h>
#include <wick/apps/trainer/loop/train_state.h>
#include <wick/core/autograd.h>
#include <wick/core/engine/arena.h>
#include <wick/core/generator.h>
#include <wick/core/random.h>
#include <wick/core/tensor_impl.h>
#include <wick/dist/exchange.h>
#include <wick/kernels/runtime/check.h>
#include <wick/layers/layers.h>
#include <wick/layers/weight_keys.h>
#include <wick/optim/saved_state.h>

namespace wick::trainer {
namespace {

using nn::with_prefix;

/// Moves a new model to the device, and applies the choices that hold for all of a run's models.
void adapt(nn::Module& model, const Run& run) {
  model.to(run.job.device);
  if (run.recipe.sync_batch_norm) nn::convert_sync_batchnorm(model, run.job.ranks);
  model.apply([&](nn::Module& layer) {
    auto* dropout = dynamic_cast<nn::DropLayer*>(&layer);
    if (dropout != nullptr && run.settings.no_dropout) dropout->p = 0;
  });
}

std::shared_ptr<nn::Module> make_model(const Run& run, const std::function<void(nn::Module&)>& load_weights) {
  const Recipe& recipe = run.recipe;
  std::shared_ptr<nn::Module> model = recipe.model(static_cast<int>(run.train_set.classes().size())).module;
  if (run.job.leads()) load_weights(*model);
  adapt(*model, run);
  for (const auto& [name, parameter] : model->named_parameters()) {
    if (recipe.freeze_body && !name.starts_with(recipe.head + ".")) parameter.requires_grad_(false);
  }
  return model;
}

optim::Optimizer make_optimizer(const Run& run, const std::vector<Tensor>& parameters) {
  if (run.recipe.make_optimizer) return run.recipe.make_optimizer(parameters, run.lr);
  const auto with_options = [&](auto options) {
    options.lr = run.lr;
    return optim::Optimizer({optim::RuleGroup(parameters, options)});
  };
  return std::visit(with_options, run.recipe.optimizer);
}

bool contains(const std::vector<Tensor>& tensors, const Tensor& wanted) {
  return std::ranges::any_of(tensors, [&](const Tensor& tensor) { return tensor.is(wanted); });
}

template <class List>
void check_new_name(const char* kind, const std::string& name, const List& list) {
  check_name(kind, name, "_-@");
  check(name != TrainState::kMain && std::ranges::count(list, name, &List::value_type::name) == 0,
        "the task adds {} called \"{}\", but that name is taken", kind, name);
}

/// What the keys of one part of the state start with, such as "model." or "models.critic.".
std::string prefix_of(const std::string& kind, const std::string& name) {
  return name == TrainState::kMain ? kind + "." : kind + "s." + name + ".";
}

void add_with_prefix(NamedTensors& all, const std::string& prefix, const NamedTensors& part) {
  for (const auto& [name, tensor] : part) all.push_back({prefix + name, tensor});
}

/// One kind of all the models' tensors. Only the task's own models put their names before their keys.
NamedTensors of_models(const TrainState& state, NamedTensors (nn::Module::*kind)() const) {
  NamedTensors all;
  for (const auto& [name, module] : state.models)
    add_with_prefix(all, name == TrainState::kMain ? "" : name + ".", (*module.*kind)());
  return all;
}

/// Calls `visit(prefix, part)` for each part that has a state dict.
template <class State, class Visit>
void each_part(State& state, Visit visit) {
  for (auto& [name, module] : state.models) visit(prefix_of("model", name), *module);
  for (auto& each : state.optimizations) visit(prefix_of("optimizer", each.name), each);
  for (auto& each : state.schedules) visit(prefix_of("scheduler", each.name), each.scheduler);
  visit("scaler.", state.scaler);
  if (state.average) visit("average.", *state.average);
}

}  // namespace

void seed_host_draws_for(const Run& run, int64_t step) {
  std::seed_seq mixed{run.settings.seed, step, int64_t{run.job.ranks->rank()}};
  uint32_t seed = 0;
  mixed.generate(&seed, &seed + 1);
  seed_host_draws(seed);
}

std::unique_ptr<autograd::DetectAnomaly> detect_anomalies(const Run& run, const data::Batch& batch,
                                                          bool infinities) {
  if (!run.settings.detect_anomaly) return nullptr;
  // The mean of an empty batch is NaN, and is never used. The mode stays on, so that all ranks run the same
  // kernels.
  const bool checked = batch.size() > 0;
  return std::make_unique<autograd::DetectAnomaly>(
      autograd::AnomalyOptions{.infinities = checked && infinities, .nans = checked});
}

TrainState::TrainState(const Run& given_run, const std::function<void(nn::Module&)>& load_weights)
    : run(given_run), scaler(run.job.device, {.enabled = run.job.precision == DType::float16}) {
  const Recipe& recipe = run.recipe;
  dist::fail_together(*run.job.ranks, [&] {
    const optim::DeferredState deferred(run.settings.shard_optimizer);
    manual_seed(run.settings.seed);
    models.push_back({kMain, make_model(run, load_weights)});
    task = recipe.make_task();
    task->prepare(*this);
    add_main_optimizer();
    for (const Optimization& each : optimizations) {
      if (run.settings.shard_optimizer) each.optimizer.check_can_shard();
    }
  });
  replicate();
  for (const auto& [name, parameter] : model().named_parameters()) {
    if (recipe.frozen_epochs > 0 && parameter.requires_grad() && !name.starts_with(recipe.head + "."))
      thawing_.push_back(parameter);
  }
  // Their state may have been made from weights that only rank 0 has loaded.
  if (run.job.ranks->size() > 1 && (has_added_parts() || recipe.make_optimizer))
    with_whole_state([&] { broadcast(state_dict()); });
  if (recipe.average_decay != 0)
    average = optim::WeightAverage(evaluated_weights(), {.decay = recipe.average_decay, .unbiased = true});
  if (recipe.keep_best) best_ = evaluated_weights();
  for (auto& [name, tensor] : best_) tensor = tensor.clone();
  train();
}

std::shared_ptr<nn::Module> TrainState::add_model(const std::string& name, AnyModule added) {
  check_new_name("a model", name, models);
  for (const Tensor& parameter : added.module->parameters()) {
    check(!Arena::place_of(parameter).arena || !parameter.requires_grad(),
          "the task's model \"{}\" has been trained before, so runs would share it; make it inside "
          "prepare(), or freeze it",
          name);
  }
  adapt(*added.module, run);
  return models.emplace_back(Model{name, std::move(added.module)}).module;
}

Tensor TrainState::add_tensor(const std::string& name, const Tensor& tensor) {
  check_new_name("a tensor", name, tensors);
  const Tensor own = tensor.detach().clone().to(run.job.device).requires_grad_(tensor.requires_grad());
  return tensors.emplace_back(NamedTensor{name, own}).tensor;
}

optim::Optimizer& TrainState::add_optimizer(const std::string& name, optim::Optimizer optimizer) {
  check_new_name("an optimizer", name, optimizations);
  return optimizations.emplace_back(Optimization{name, std::move(optimizer)}).optimizer;
}

void TrainState::add_scheduler(const std::string& name, optim::Scheduler scheduler, Every every) {
  check_new_name("a scheduler", name, schedules);
  schedules.push_back({name, std::move(scheduler), every});
}

void TrainState::add_main_optimizer() {
  const Recipe& recipe = run.recipe;
  std::vector<Tensor> taken;
  for (const Optimization& each : optimizations) {
    for (const Tensor& parameter : each.optimizer.parameters()) {
      check(!contains(taken, parameter),
            "the optimizer \"{}\" has a parameter, of shape {}, that another has too", each.name,
            parameter.shape());
      taken.push_back(parameter);
    }
  }
  std::vector<Tensor> left = model().parameters();
  std::erase_if(left, [&](const Tensor& parameter) { return contains(taken, parameter); });
  if (left.empty()) {
    check(!optimizations.empty(), "the model has no parameters; register its layers with child()");
    check(!recipe.scheduler && !recipe.step_scheduler && recipe.max_grad_norm == 0,
          "the task's optimizers have all the parameters, so the recipe has none to schedule or to clip");
    return;
  }
  optim::Optimizer& optimizer =
      optimizations.emplace_front(Optimization{kMain, make_optimizer(run, left)}).optimizer;
  if (recipe.max_grad_norm > 0) optimizer.set_max_grad_norm(recipe.max_grad_norm);
  if (recipe.scheduler) schedules.push_front({kMain, recipe.scheduler(optimizer), Every::epoch});
  if (recipe.step_scheduler)
    schedules.push_front({kMain, recipe.step_scheduler(optimizer, epoch_steps()), Every::step});
}

void TrainState::replicate() {
  NamedTensors saved = of_models(*this, &nn::Module::named_parameters);
  saved.insert(saved.end(), tensors.begin(), tensors.end());
  std::unordered_map<const TensorImpl*, const NamedTensor*> places;
  for (const NamedTensor& own : saved) places.emplace(TensorImpl::shared(own.tensor).get(), &own);
  NamedTensors buffers = of_models(*this, &nn::Module::named_buffers);
  std::ranges::copy_if(tensors, std::back_inserter(buffers),
                       [](const NamedTensor& own) { return !own.tensor.requires_grad(); });
  const dist::DataParallelOptions options{
      .bucket_bytes = static_cast<int64_t>(std::ceil(run.settings.bucket_megabytes * (1 << 20))),
      .bf16_gradients = run.settings.bf16_gradients,
      .broadcast_buffers = false  // Each evaluation does that.
  };
  for (Optimization& each : optimizations) {
    NamedTensors named;
    for (const Tensor& parameter : each.optimizer.parameters()) {
      const auto found = places.find(TensorImpl::shared(parameter).get());
      if (found == places.end()) {
        throw dist::SharedError(
            fmt::format("the optimizer \"{}\" has a parameter, of shape {}, that no checkpoint would hold; "
                        "give it to add_model() "
                        "or add_tensor()",
                        each.name, to_string(parameter.shape())));
      }
      named.push_back(*found->second);
    }
    each.replicas = std::make_unique<dist::DistributedDataParallel>(named, std::exchange(buffers, {}),
                                                                    run.job.ranks, options);
    if (run.settings.shard_optimizer) each.optimizer.shard(*each.replicas);
  }
}

bool TrainState::has_added_parts() const {
  return models.size() > 1 || !tensors.empty() || optimizations.back().name != kMain;
}

void TrainState::begin_epoch(int64_t epoch) {
  for (const Tensor& parameter : thawing_) parameter.requires_grad_(epoch >= run.recipe.frozen_epochs);
  task->begin_epoch(model(), epoch);
}

void TrainState::train(bool on) const {
  for (const Model& each : models) each.module->train(on);
  models.front().module->apply([&](nn::Module& layer) {
    if (run.recipe.freeze_body && dynamic_cast<nn::BatchNorm*>(&layer) != nullptr) layer.eval();
  });
}

void TrainState::step_schedulers(Every every) {
  for (Schedule& each : schedules) {
    if (each.every == every) each.scheduler.step();
  }
}

NamedTensors TrainState::evaluated_weights() const {
  if (average) return average->averages();
  NamedTensors weights;
  for (const auto& [name, module] : models)
    add_with_prefix(weights, prefix_of("model", name), module->state_dict());
  return weights;
}

NamedTensors TrainState::result_weights(const std::string& model_name) const {
  return with_prefix(best_.empty() ? evaluated_weights() : best_, prefix_of("model", model_name));
}

void TrainState::take_result_weights() const {
  if (!average && best_.empty()) return;
  for (const auto& [name, module] : models) module->load_state_dict(result_weights(name));
}

void TrainState::keep_as_best() const {
  if (!best_.empty()) optim::copy_state(best_, evaluated_weights());
}

NamedTensors TrainState::state_dict() const {
  NamedTensors state;
  each_part(*this, [&](const std::string& prefix, const auto& part) {
    add_with_prefix(state, prefix, part.state_dict());
  });
  for (const auto& [name, tensor] : tensors) state.push_back({"task." + name, tensor.detach()});
  add_with_prefix(state, "best.", best_);
  return state;
}

void TrainState::load_state_dict(const NamedTensors& state) {
  each_part(*this,
            [&](const std::string& prefix, auto& part) { part.load_state_dict(with_prefix(state, prefix)); });
  const auto load = [&](const char* owner, const NamedTensors& own, const char* prefix) {
    optim::check_state(owner, own, with_prefix(state, prefix));
    optim::copy_state(own, with_prefix(state, prefix));
  };
  load("the task", tensors, "task.");
  load("the best epoch", best_, "best.");
}

void TrainState::with_whole_state(const std::function<void()>& work) {
  for (Optimization& each : optimizations) {
    if (each.optimizer.is_sharded()) each.gathered = each.optimizer.gather_state_dict();
  }
  work();
  for (Optimization& each : optimizations) each.gathered.clear();
}

void TrainState::broadcast(const NamedTensors& state) {
  const NamedTensors received = dist::broadcast_tensors(*run.job.ranks, state, "the run's state");
  if (!run.job.leads()) load_state_dict(received);
}

std::optional<std::string> TrainState::diverged() const {
  for (const auto& [name, tensor] : of_models(*this, &nn::Module::state_dict)) {
    if (!std::isfinite(tensor.sum().item())) return name;
  }
  return std::nullopt;
}

}  // namespace wick::trainer
