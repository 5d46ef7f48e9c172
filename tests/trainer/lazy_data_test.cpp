// The trainer on a lazy set of uneven sentences.
#include <wick/apps/trainer/fit.h>
#include <wick/tests/dist/job.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/temporary_folder.h>
#include <wick/wick.h>

namespace wick::trainer::lazy_data_test {
namespace {

/// Tags each token. The padding's tags are ignored.
struct TagTokens : Task {
  Tensor loss(nn::Module& model, const data::Batch& batch, Metrics& /*metrics*/) override {
    return nn::cross_entropy(model(batch["tokens"]).transpose(1, 2), batch["tags"]);
  }
};

/// Its 25 draws leave one sample for the last step, so the other ranks' batches are empty there.
Recipe sentences_recipe() {
  const auto dataset = [](data::Split split) {
    const auto read = [split](int64_t index, data::Random& random) {
      const int64_t length = (split == data::Split::train ? 1 : 3) + index % 5;
      const Tensor tokens = Tensor::randint(0, 4 + static_cast<int64_t>(random() % 3), {length});
      return data::Sample{{"tokens", tokens}, {"tags", tokens.gt(2).to(DType::int64)}};
    };
    return data::lazy_dataset(19, read,
                              {.padding = {{"tokens"}, {"tags", -100}}, .classes = {"low", "high"}});
  };
  return {.model =
              [](int classes) {
                return nn::Sequential{nn::Embedding(6, 4), nn::Dropout(0.2), nn::Linear(4, classes)};
              },
          .optimizer = optim::SGDOptions{},
          .dataset = dataset,
          .task = TagTokens(),
          .selection =
              [](const data::Dataset&) {
                const Tensor numbers = Tensor::arange(19);
                return data::Selection{
                    .weights = numbers, .samples = 25, .lengths = numbers - 5 * (numbers / 5).floor()};
              }};
}

Settings sentences_settings(Device device, int64_t batch_size) {
  return {.epochs = 6,
          .batch_sizes = {batch_size},
          .rates = {0.5},
          .device = to_string(device),
          .deterministic = true};
}

Tensor weights_of(const FitResult& result) {
  std::vector<Tensor> parts;
  for (const Tensor& parameter : result.model->parameters()) parts.push_back(parameter.detach().flatten());
  return cat(parts);
}

TEST_CASE("a lazy, padded and weighted set trains alike on any number of ranks", "[job][lazy]") {
  const Device device = EACH_JOB_DEVICE();
  const auto job = test::join();
  Settings settings = sentences_settings(device, 6);
  settings.workers = 0;
  const FitResult one = fit(sentences_recipe(), settings);
  CHECK(one.steps == 30);
  CHECK(one.test.loss < 0.2);
  const FitResult all = fit(sentences_recipe(), sentences_settings(device, 6 / job->size()), {}, job);
  CHECK(test::close(weights_of(all), weights_of(one), {.relative = 1e-4, .absolute = 1e-5}));
  CHECK(std::abs(all.test.loss - one.test.loss) < 1e-5);
}

TEST_CASE("a run on a lazy set resumes inside an epoch to the same bytes, but not with other weights",
          "[lazy]") {
  const test::TemporaryFolder folder;
  Settings settings = sentences_settings(EACH_DEVICE(), 6);
  settings.limit_train = 17;
  Recipe recipe = sentences_recipe();
  const FitResult whole = fit(recipe, settings);
  settings.out = folder / "run";
  CHECK(fit(recipe, settings, [](const Progress& progress) {
          return progress.step == 7 ? Next::stop : Next::go_on;
        }).steps < 10);
  settings.resume = true;
  recipe.selection = nullptr;
  CHECK_ERROR(fit(recipe, settings), "selection is 25 draws with replacement", "each sample once");
  CHECK(test::equal(weights_of(fit(sentences_recipe(), settings)), weights_of(whole)));
}

}  // namespace
}  // namespace wick::trainer::lazy_data_test
