#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include <wick/apps/trainer/cli/earlier_run.h>
#include <wick/apps/trainer/cli/sweep.h>
#include <wick/apps/trainer/console/log_fields.h>
#include <wick/apps/trainer/console/reporter.h>
#include <wick/apps/trainer/datasets/load_data.h>
#include <wick/apps/trainer/loop/last_batch.h>
#include <wick/apps/trainer/loop/training.h>
#include <wick/apps/trainer/store/onnx_network.h>
#include <wick/apps/trainer/store/run_folder.h>
#include <wick/apps/trainer/store/weights.h>
#include <wick/apps/trainer/support/json.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/config.h>
#include <wick/core/autograd.h>
#include <wick/data/folders/class_names.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/listing.h>

namespace wick::trainer {
namespace {

/// A test set that doesn't fit would show only after the first epoch, or not at all.
void check_splits(const data::Dataset& train, const data::Dataset& test) {
  const auto sample_of = [&](const data::Dataset& set) {
    const auto without_first = [&](const Shape& shape) {
      // A lazy set's samples may have any sizes.
      if (train.lazy() || test.lazy()) return fmt::format("in {} dimensions", shape.size() - 1);
      return to_string(Shape(shape.begin() + 1, shape.end()));
    };
    std::string text = set.tensors().empty() ? without_first(set.shape()) : "";
    for (const auto& [name, tensor] : set.tensors())
      text += fmt::format("{}{} {} {}", text.empty() ? "" : ", ", name, to_string(tensor.dtype()),
                          without_first(tensor.shape()));
    return text;
  };
  check(sample_of(train) == sample_of(test), "the training {} are {}, but the test {} are {}",
        sample_noun(train), sample_of(train), sample_noun(test), sample_of(test));
  // Unnamed classes end at the largest label, so a test set may have fewer.
  const auto odd = std::ranges::mismatch(test.classes(), train.classes()).in1;
  if (odd != test.classes().end() && !train.classes().empty()) {
    fail("the test set's class {} is \"{}\", but the training set's is not", odd - test.classes().begin(),
         *odd);
  }
}

/// The flags of one scope, named as a message should name them.
std::vector<dist::Setting> settings_of(const Invocation& job, Scope scope) {
  std::vector<dist::Setting> settings;
  for (const FlagValue& flag : job.flags) {
    if (flag.scope == scope) settings.push_back({"--" + flag.name, flag.given ? flag.text() : "not given"});
  }
  return settings;
}

/// Checks that the ranks agree, and returns the part of a run's identity that all runs of the job share.
std::vector<dist::Setting> compare_ranks(const Invocation& job, const RunData& sets) {
  dist::require_same(*job.ranks, {{"app", job.program}, {"wick's version", WICK_VERSION}}, "program");
  dist::require_same(*job.ranks, settings_of(job, Scope::job));
  std::vector<dist::Setting> identity = settings_of(job, Scope::run);
  dist::require_same(*job.ranks, identity);
  std::vector<dist::Setting> data = {{"training set", describe(sets.train)},
                                     {"test set", describe(sets.test)}};
  data.push_back({"validation set", sets.validation ? describe(*sets.validation) : "none"});
  data.push_back({"selection", describe(sets.selection)});
  dist::require_same(*job.ranks, data, "data");

  identity.insert(identity.begin(), {"app", job.program});
  identity.insert(identity.end(), data.begin(), data.end());
  return identity;
}

/// Rank 0's choice, since its clock and its disk name a new one.
std::string agree_on_folder(const Invocation& job) {
  std::string folder = job.settings.out;
  dist::fail_together(*job.ranks, [&] {
    std::string stem = "runs/" + job.program;
    std::ranges::replace(stem, ' ', '-');
    if (job.leads() && folder.empty() && !job.embedded) folder = make_new_folder(stem);
  });
  return dist::broadcast_text(*job.ranks, folder);
}

/// For the end of a message: the classes that only the weights or only the data have. Empty if there are
/// none.
std::string differences_of(const std::vector<std::string>& of_weights,
                           const std::vector<std::string>& of_data) {
  const auto only_in = [](const char* where, const std::vector<std::string>& names,
                          const std::vector<std::string>& others) {
    std::set<std::string> known;
    for (const std::string& name : others) known.insert(valid_utf8(name));
    std::vector<std::string> rest = names;
    std::erase_if(rest, [&](const std::string& name) { return known.contains(valid_utf8(name)); });
    return rest.empty() ? "" : fmt::format(". Only in the {}: {}", where, a_few_of(rest));
  };
  return of_weights.empty() ? ""
                            : only_in("weights", of_weights, of_data) + only_in("data", of_data, of_weights);
}

/// Whether pairing two lists of classes by their order would give a class that is in both another partner.
bool pairs_wrongly(const std::vector<std::string>& of_weights, const std::vector<std::string>& of_data) {
  const data::ClassIndex known(of_weights);
  for (int64_t label = 0; label < std::ssize(of_data); ++label) {
    if (known.find(of_data[label]).value_or(label) != label) return true;
  }
  return false;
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
         run.data_name, error.what());
  }
}

void load_weights(nn::Module& model, const StoredRun& run) {
  // A checkpoint would replace them.
  if (run.settings.weights.empty() || (run.settings.resume && holds_a_checkpoint(run.folder))) return;
  const Recipe& recipe = run.recipe;
  const Weights weights(run.settings.weights, {.offline = run.settings.no_download});
  const ModelCard card = weights.card();
  const int64_t theirs = weights.classes_of(recipe.head);
  const std::string differences =
      recipe.new_head || recipe.task ? "" : differences_of(card.classes, run.train_set.classes());
  check(recipe.new_head || recipe.task || theirs == 0 || theirs == std::ssize(run.train_set.classes()),
        "{} was made for {} classes, but {} has {}; add --new-head{}", weights.path, theirs, run.data_name,
        run.train_set.classes().size(), differences);
  check(
      differences.empty() || run.settings.epochs > 0 || !pairs_wrongly(card.classes, run.train_set.classes()),
      "{} has other classes than {}, and in another order, so its score would mean nothing{}", weights.path,
      run.data_name, differences);
  weights.load_into(model, recipe.new_head ? recipe.head : "");

  if (!differences.empty())
    warn(run.invocation, fmt::format("{} was made for other classes, so --new-head may suit better{}",
                                     weights.path, differences));
  if (!card.mean.empty() && (card.mean != recipe.transform.mean || card.std != recipe.transform.std)) {
    warn(run.invocation, fmt::format("{} was trained with another normalization: mean {} and std {}",
                                     weights.path, fmt::join(card.mean, ","), fmt::join(card.std, ",")));
  }
}

/// Joins the loop to the run's folder, the terminal and the program's own observer.
FitResult train_one(const StoredRun& run, const Control& control) {
  TrainState state(run, [&](nn::Module& model) {
    if (!run.recipe.task && run.train_set.tensors().empty() && !is_onnx_network(model))
      check_fits_images(model, run);
    load_weights(model, run);
  });
  const bool writes = !run.folder.empty();
  const auto on_rank_0 = [&](const std::function<void()>& work) {
    dist::fail_together(*run.job.ranks, [&] {
      if (writes && run.job.leads()) work();
    });
  };
  std::shared_ptr<void> lock;
  on_rank_0([&] { lock = lock_folder(run.folder); });
  const RunProgress start = run.settings.resume ? resume(run, state) : RunProgress();

  TraceWriter traces(run);
  std::optional<RunFolder> folder;
  std::optional<Reporter> reporter;
  std::vector<Observer*> observers;
  if (writes) observers.push_back(&traces);
  on_rank_0([&] {
    observers.push_back(&folder.emplace(run, state, start));
    if (!run.invocation.embedded) observers.push_back(&reporter.emplace(run, *folder, start));
  });
  if (control.observer != nullptr) observers.push_back(control.observer);
  try {
    const auto [progress, test, stopped] = train(state, start, observers);
    state.train(false);
    return {state.models.front().module, state.task, progress.epochs_begun(), progress.step, test, stopped};
  } catch (const std::exception& error) {
    if (folder) folder->failed(error.what());
    throw;
  }
}

/// Long enough to capture a step, and to evaluate once.
Settings warm_up_settings(Settings settings) {
  settings.epochs = 1;
  settings.max_steps = 3;
  settings.resume = settings.profile = false;
  settings.weights.clear();
  return settings;
}

}  // namespace

void check_recipe(const Recipe& recipe, const Settings& settings) {
  require(recipe.model != nullptr, "the recipe has no model");
  require(!recipe.head.empty() || (!recipe.new_head && !recipe.freeze_body && recipe.frozen_epochs == 0),
          "the recipe doesn't name its head");
  require(recipe.accumulate >= 1, "the recipe's accumulate must be at least 1");
  require(!recipe.scheduler || !recipe.step_scheduler,
          "the recipe has both a scheduler and a step_scheduler");
  require(!recipe.dataset || settings.dataset.empty(),
          "--dataset can't be used, since this program has a data set of its own");
  require(recipe.dataset || recipe.framing || !settings.dataset.empty(),
          "name a --dataset, since the recipe has neither its own nor a framing for an image folder");
  const ClassificationOptions& classes = recipe.classification;
  require(!recipe.task || (classes.class_weights.empty() && !classes.balance_classes && !classes.views.flip &&
                           !classes.views.shift && classes.label_smoothing == 0),
          "the recipe has options for classification, but a task of its own");
  require(recipe.patience >= 0, "the recipe's patience can't be negative");
  require(recipe.has_test_set || !reads_folder(settings, recipe),
          "an image folder always has a test set, but the recipe says that it has none");
  require(recipe.has_test_set || (!recipe.keep_best && recipe.patience == 0 && recipe.goal.metric.empty()),
          "keep_best, patience and a goal need a test set, but the recipe has none");
  const Lines& lines = recipe.lines;
  for (const std::string& pattern : {lines.start, lines.step, lines.epoch, lines.end}) fill(pattern, {});
}

FitResult sweep(Invocation job, Recipe recipe, const Control& control) {
  const RunData sets = read_job_data(job, recipe);
  return sweep(job, recipe, sets, control);
}

FitResult sweep(const Invocation& job, const Recipe& recipe, const RunData& sets, const Control& control) {
  const Settings& settings = job.settings;
  dist::fail_together(*job.ranks, [&] { check_splits(sets.train, sets.test); });
  const std::vector<dist::Setting> identity = compare_ranks(job, sets);
  const std::string folder = agree_on_folder(job);

  const auto make_run = [&](const Settings& own, int64_t batch_size, double lr) {
    return StoredRun{{job, own, recipe, sets.train, sets.test, data_name(settings, recipe), batch_size, lr,
                      control.stop_requested, job.embedded, own.drop_last,
                      sets.validation ? &*sets.validation : nullptr, sets.selection},
                     job,
                     sets};
  };
  std::vector<Settings> seeded(settings.runs, settings);
  for (int64_t index = 0; index < settings.runs; ++index) seeded[index].seed += index;
  std::vector<StoredRun> runs;
  for (const int64_t batch_size : settings.batch_sizes) {
    for (const double lr : settings.rates) {
      for (const Settings& own : seeded) {
        StoredRun& run = runs.emplace_back(make_run(own, batch_size, lr));
        dist::fail_together(*job.ranks, [&] {
          if (must_drop_last_batch(run)) run.drop_last = true;
        });
        if (run.drop_last && !settings.drop_last)
          warn(job,
               "each epoch leaves out its last batch, as --drop-last does, since BatchNorm can't train on "
               "one value per channel");
        run.identity = identity;
        for (auto& [name, value] : run.identity) {
          if (name == "--seed" && settings.runs > 1) value = std::to_string(own.seed);
        }
        run.identity.push_back({"global batch", std::to_string(run.global_batch())});
        run.identity.push_back({"--lr", fmt::format("{}", lr)});
        run.tags = settings.tags;
        for (const auto& [key, pattern] : recipe.tags)
          run.tags.try_emplace(key, fill(pattern, first_fields(run)));
        run.folder = folder;
        // By the global batch, so that another number of ranks finds the same runs.
        if (settings.batch_sizes.size() * settings.rates.size() > 1)
          run.folder += fmt::format("/batch{}-lr{}", run.global_batch(), lr);
        if (settings.runs > 1) run.folder += fmt::format("/seed{}", own.seed);
      }
    }
  }

  // Better now than after hours of the earlier runs.
  dist::fail_together(*job.ranks, [&] {
    if (!job.leads() || folder.empty() || settings.overwrite) return;
    for (const StoredRun& run : runs) {
      check(!settings.resume || !has_lost_its_checkpoints(run.folder),
            "{} has weights, but no checkpoint to resume from; start from them with --weights and another "
            "--out, or replace them with --overwrite",
            run.folder);
      check(settings.resume || !holds_a_run(run.folder),
            "{} already holds a run; add --resume or --overwrite, or name another --out", run.folder);
    }
  });
  if (recipe.warm_up && job.device == Device::cuda) {
    const Settings brief = warm_up_settings(settings);
    for (const int64_t batch_size : settings.batch_sizes)
      train_one(make_run(brief, batch_size, settings.rates.front()), {control.stop_requested});
  }
  FitResult result;
  std::vector<Score> scores;
  for (const StoredRun& run : runs) {
    result = {};
    if (run.batch_size != runs.front().batch_size) empty_cache();  // This run's tensors have other sizes.
    result = train_one(run, control);
    if (result.stopped) break;
    if (!job.leads()) continue;
    if (control.after_run) control.after_run(result);
    scores.push_back(result.test);
    if (std::ssize(scores) < settings.runs) continue;
    if (settings.runs > 1 && recipe.has_test_set) print_mean(scores);
    scores.clear();
  }
  return result;
}

}  // namespace wick::trainer
