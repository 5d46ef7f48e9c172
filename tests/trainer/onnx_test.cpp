// A run's model.onnx.
#include <filesystem>

#include <wick/apps/trainer/fit.h>
#include <wick/apps/trainer/store/run_record.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/seeded.h>
#include <wick/tests/support/temporary_folder.h>
#include <wick/wick.h>

namespace wick::trainer::onnx_test {
namespace {

struct Mixer : nn::Network<Mixer> {
  nn::Embedding embedding = child("embedding", nn::Embedding(5, 2));
  nn::Dropout dropout = child("dropout", nn::Dropout(0.5));
  Tensor offset;

  std::pair<Tensor, Tensor> forward(const Tensor& tokens, double scale, const std::optional<Tensor>& shift) {
    Tensor mean = dropout(embedding(tokens)).mean(1) * scale;
    if (offset.defined()) mean = mean + offset.mean();
    return {shift ? mean + *shift : mean, tokens.gt(2)};
  }
  Tensor forward(const data::Batch& batch) { return forward(batch["tokens"], 1, {}).first; }
};

struct Mixing : TaskFor<Mixer> {
  using Predict = std::function<Tensor(Mixer&, const data::Batch&)>;
  explicit Mixing(Predict given) : predict(std::move(given)) {}
  Tensor loss(Mixer& model, const data::Batch& batch, Metrics& /*metrics*/) override {
    return (predict(model, batch) - 1).square().mean();
  }
  Predict predict;
};

Tensor usual_call(Mixer& model, const data::Batch& batch) {
  return model(batch["tokens"], 3.0, std::optional(batch["shift"])).first;
}

/// On sequences of several lengths.
Recipe mixing(const Mixing::Predict& predict) {
  const auto sample = [](int64_t index) {
    return data::Sample{{"tokens", Tensor::arange(1 + index / 4)}, {"shift", test::seeded({2}, index)}};
  };
  return {.name = "mixer",
          .model = [](int) { return Mixer(); },
          .optimizer = optim::SGDOptions{},
          .dataset = [=](data::Split) { return data::lazy_dataset(16, sample, {.padding = {{"tokens"}}}); },
          .task = Mixing(predict)};
}

Settings settings_for(const test::TemporaryFolder& folder, Device device = Device::cpu) {
  Settings settings{.epochs = 2, .batch_sizes = {4}, .rates = {0.05}, .device = to_string(device)};
  settings.out = folder.path();
  return settings;
}

TEST_CASE(
    "a run's model.onnx takes what the task passes, at any of the sizes that vary, with the saved weights") {
  Recipe recipe = mixing(usual_call);
  recipe.average_decay = GENERATE(0.0, 0.9);
  const test::TemporaryFolder folder;
  fit(recipe, settings_for(folder, EACH_DEVICE()));
  const Graph graph = Graph::load(folder / "model.onnx");
  CHECK(graph.metadata() == Metadata{{"model", "mixer"}});
  Mixer model;
  model.load_state_dict(data::load_weights(folder / "model.safetensors").tensors);
  model.eval();
  const Tensor tokens = (test::seeded({3, 9}, 0).abs() * 5).to(DType::int64), shift = test::seeded({3, 2}, 1);
  const std::vector<Tensor> results = graph.run({tokens, shift});
  CHECK(test::close(results[0], model(tokens, 3.0, std::optional(shift)).first));
  CHECK(test::equal(results[1], tokens.gt(2)));
}

TEST_CASE("a run whose model can't be saved says why, and keeps no earlier model.onnx") {
  const std::vector<std::pair<Mixing::Predict, std::string>> cases = {
      {[](Mixer& model, const data::Batch& batch) { return model(batch); },
       "takes something besides tensors"},
      {[](Mixer& model, const data::Batch& batch) { return model.forward(batch); },
       "hasn't called the model"},
      {[](Mixer& model, const data::Batch& batch) {
         model.offset = batch["shift"].clone();
         return usual_call(model, batch);
       },
       "that it got during the run"}};
  for (const auto& [predict, reason] : cases) {
    const test::TemporaryFolder folder;
    Settings settings = settings_for(folder);
    fit(mixing(usual_call), settings);
    CHECK(std::filesystem::exists(folder / "model.onnx"));
    settings.overwrite = true;
    fit(mixing(predict), settings);
    const RunRecord record = read_run_record(folder / "run.json");
    CHECK(record.finished);
    CHECK_THAT(record.onnx_failure, ContainsSubstring(reason));
    CHECK(!std::filesystem::exists(folder / "model.onnx"));
  }
}

}  // namespace
}  // namespace wick::trainer::onnx_test
