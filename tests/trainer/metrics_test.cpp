#include <algorithm>
#include <cmath>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <wick/apps/trainer/fit.h>
#include <wick/apps/trainer/store/run_record.h>
#include <wick/data/file.h>
#include <wick/tests/dist/job.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/temporary_folder.h>
#include <wick/wick.h>

namespace wick::trainer {
namespace {

constexpr int64_t kPictures = 25, kKinds = 40, kPixels = 6;

/// Scores for each pixel, which lean to its label. Some pixels are ignored, and some classes never occur.
data::Dataset scored_pixels(data::Split split) {
  const uint32_t seed = split == data::Split::train ? 1 : 5;
  const Tensor labels = test::seeded({kPictures, kPixels, 9}, seed).argmax(2);
  const Tensor scores = test::seeded({kPictures, kKinds, kPixels}, seed + 1) +
                        0.8 * nn::one_hot(labels, kKinds).transpose(1, 2) -
                        Tensor::arange(kKinds).ge(12).view({kKinds, 1}) * 3;
  return data::tensor_dataset(
      {{"scores", scores},
       {"mask", where(test::seeded({kPictures, kPixels}, seed + 2).gt(0.5), 255, labels)}});
}

/// The metrics by their definitions, one pixel after the other.
MetricValues metrics_by_hand(const data::Dataset& set) {
  const std::vector<double> scores = set.tensors()[0].tensor.transpose(1, 2).to_vector();
  const std::vector<double> labels = set.tensors()[1].tensor.to_vector();
  std::vector<double> hits(kKinds), false_alarms(kKinds), misses(kKinds);
  MetricValues values;
  const auto counted = static_cast<double>(std::ssize(labels) - std::ranges::count(labels, 255));
  for (const double score : scores) values["mae"] += std::abs(score - 1) / static_cast<double>(scores.size());
  for (size_t pixel = 0; pixel < labels.size(); ++pixel) {
    if (labels[pixel] == 255) continue;
    const auto label = static_cast<size_t>(labels[pixel]);
    const double* row = &scores[pixel * kKinds];
    const auto higher = std::count_if(row, row + kKinds, [&](double score) { return score > row[label]; });
    values["accuracy"] += higher == 0 ? 1 / counted : 0;
    values["top3"] += higher < 3 ? 1 / counted : 0;
    double total = 0;
    for (int64_t kind = 0; kind < kKinds; ++kind) total += std::exp(row[kind]);
    values["perplexity"] += (std::log(total) - row[label]) / counted;
    (higher == 0 ? hits : misses)[label] += 1;
    if (higher > 0) false_alarms[std::max_element(row, row + kKinds) - row] += 1;
  }
  values["perplexity"] = std::exp(values["perplexity"]);
  double present = 0;
  for (int64_t kind = 0; kind < kKinds; ++kind) {
    const double wrong = false_alarms[kind] + misses[kind];
    if (hits[kind] + wrong == 0) continue;
    present += 1;
    values["f1"] += hits[kind] / (hits[kind] + wrong / 2);
    values["miou"] += hits[kind] / (hits[kind] + wrong);
  }
  values["f1"] /= present;
  values["miou"] /= present;
  return values;
}

/// Measures the data's own scores, which no training changes.
struct Measuring : Task {
  Tensor loss(nn::Module& model, const data::Batch& batch, Metrics& metrics) override {
    const Tensor& scores = batch["scores"];
    metrics.add("accuracy", accuracy(scores, batch["mask"], 255));
    metrics.add("top3", top_k_accuracy(scores, batch["mask"], 3, 255));
    metrics.add("f1", f1_score(scores, batch["mask"], 255));
    metrics.add("miou", mean_iou(scores, batch["mask"], 255));
    metrics.add("perplexity", perplexity(scores, batch["mask"], 255));
    metrics.add("mae", mean_absolute_error(scores, Tensor::ones_like(scores)));
    return model(scores).square().mean();
  }
};

Recipe measuring_recipe(AnyTask task = Measuring()) {
  return {.model = [](int) { return nn::Linear(kPixels, 1); },
          .optimizer = optim::SGDOptions{},
          .dataset = scored_pixels,
          .task = std::move(task)};
}

Settings brief_settings(Device device, int64_t epochs = 1) {
  return {.epochs = epochs, .batch_sizes = {2}, .rates = {0.01}, .device = to_string(device)};
}

void check_metrics(const MetricValues& actual, data::Split split) {
  for (const auto& [name, expected] : metrics_by_hand(scored_pixels(split))) {
    CAPTURE(name);
    CHECK(actual.at(name) == Approx(expected).epsilon(name == "mae" || name == "perplexity" ? 1e-5 : 1e-12));
  }
}

TEST_CASE("the built-in metrics are those of the whole set, on any number of ranks", "[job][metrics]") {
  Recipe recipe = measuring_recipe();
  recipe.accumulate = GENERATE(1, 2);
  Score train;
  const auto callback = [&](const Progress& progress) {
    train = progress.train;
    return Next::go_on;
  };
  const Score test = fit(recipe, brief_settings(EACH_JOB_DEVICE()), callback, test::join()).test;
  check_metrics(train.metrics, data::Split::train);
  check_metrics(test.metrics, data::Split::test);
}

TEST_CASE("a metric's sums go on after a resume inside an epoch", "[metrics]") {
  const test::TemporaryFolder folder;
  Settings settings = brief_settings(EACH_DEVICE());
  settings.out = folder / "run";
  settings.max_steps = 5;
  fit(measuring_recipe(), settings);
  settings.max_steps = kUnlimited;
  settings.resume = true;
  Score train;
  fit(measuring_recipe(), settings, [&](const Progress& progress) {
    train = progress.train;
    return Next::go_on;
  });
  check_metrics(train.metrics, data::Split::train);
}

TEST_CASE("a test set may count more than float32 can", "[metrics]") {
  struct Crowded : Task {
    Tensor loss(nn::Module& model, const data::Batch& batch, Metrics& metrics) override {
      const Tensor many = Tensor::full({}, (1 << 23) + 1, {.device = batch.images.device()});
      metrics.add("many", {many, [](const Tensor& sum) { return sum.item(); }});
      return model(batch.images).mean();
    }
  };
  // The sum of 13 batches is rounded once, for the function.
  CHECK(fit(measuring_recipe(Crowded()), brief_settings(EACH_DEVICE())).test.metrics.at("many") ==
        static_cast<float>(13 * ((1 << 23) + 1)));
}

/// Its metric is 3, 9, 1, 4, 5 and 6 after the six epochs.
struct Wavering : Task {
  void begin_epoch(nn::Module& /*model*/, int64_t number) override { epoch = number; }
  Tensor loss(nn::Module& model, const data::Batch& batch, Metrics& /*metrics*/) override {
    return model(batch.images).square().mean();
  }
  Tensor evaluate(nn::Module& model, const data::Batch& batch, Metrics& metrics) override {
    metrics.add("wave", Tensor::from({3, 9, 1, 4, 5, 6}, {6}, {.device = batch.images.device()})[epoch]);
    return loss(model, batch, metrics);
  }
  void end_epoch(nn::Module& /*model*/) override { ++endings; }

  int64_t epoch = 0, endings = 0;
};

TEST_CASE("any metric can choose the best epoch, and end a run", "[metrics]") {
  const Settings settings = brief_settings(Device::cpu, 6);
  Recipe recipe = measuring_recipe(Wavering());
  recipe.keep_best = true;
  recipe.patience = 2;
  for (const auto& [goal, best, value] : {std::tuple(highest("wave"), 2, 9), {lowest("wave"), 3, 1}}) {
    recipe.goal = goal;
    const FitResult result = fit(recipe, settings);
    CHECK(result.epochs == best + 2);
    CHECK(result.test.metrics.at("wave") == value);
    const FitResult shorter = fit(measuring_recipe(Wavering()), brief_settings(Device::cpu, best));
    CHECK(test::equal(result.model->parameters()[0], shorter.model->parameters()[0]));
  }
  recipe.goal = highest("accuracy");
  CHECK_ERROR(fit(recipe, settings), "\"accuracy\"", "only loss, wave");
}

TEST_CASE("a run may have no test set", "[metrics]") {
  const test::TemporaryFolder folder;
  Settings settings = brief_settings(EACH_DEVICE(), 2);
  settings.deterministic = true;
  const FitResult tested = fit(measuring_recipe(Wavering()), settings);

  Recipe recipe = measuring_recipe(Wavering());
  recipe.has_test_set = false;
  recipe.dataset = [](data::Split split) {
    CHECK(split == data::Split::train);
    return scored_pixels(split);
  };
  settings.out = folder / "run";
  settings.epochs = 1;
  CHECK(dynamic_cast<Wavering&>(*fit(recipe, settings).task).endings == 1);
  settings.epochs = 2;
  settings.resume = true;
  const FitResult result = fit(recipe, settings);
  CHECK((result.test.total == 0 && std::isnan(result.test.loss)));
  CHECK(test::equal(result.model->parameters()[0], tested.model->parameters()[0]));
  const RunRecord record = read_run_record(settings.out + "/run.json");
  CHECK((record.result && record.result->epoch == 2 && record.result->test.total == 0));
  CHECK_THAT(data::read_file(settings.out + "/metrics.jsonl"),
             ContainsSubstring(R"("test_loss":null,"test_total":0)"));

  recipe.keep_best = true;
  CHECK_ERROR(fit(recipe, settings), "need a test set");
}

TEST_CASE("ranks that add different metrics are told so at the first step", "[job][metrics]") {
  const auto job = test::join();
  NEEDS_RANKS(job);
  struct Uneven : Task {
    void prepare(Setup& setup) override { leads = setup.job().leads(); }
    Tensor loss(nn::Module& model, const data::Batch& batch, Metrics& metrics) override {
      if (leads) metrics.add("lonely", batch.images);
      return model(batch.images).mean();
    }
    bool leads = false;
  };
  CHECK_ERROR(fit(measuring_recipe(Uneven()), brief_settings(Device::cpu), {}, job), "lonely");
}

}  // namespace
}  // namespace wick::trainer
