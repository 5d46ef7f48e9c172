// A task's updates and reports must be those of one rank with one batch, however its steps are split.
#include <wick/apps/trainer/fit.h>
#include <wick/tests/dist/job.h>
#include <wick/tests/support/errors.h>
#include <wick/wick.h>

namespace wick::trainer {
namespace {

/// Labels each of a sample's three tokens. About a third of the labels are ignored.
struct Tagging : Task {
  enum class Kind : uint8_t { ignoring, weighing, scaled, minimized, mixed };
  explicit Tagging(Kind given) : kind(given) {}

  Tensor loss(nn::Module& model, const data::Batch& batch, Metrics& metrics) override {
    const Tensor scores = model(batch["x"]).transpose(1, 2);
    const Tensor weight = Tensor::arange(1, 13, 3, {.device = scores.device()});
    Tensor ignoring = nn::cross_entropy(scores, batch["tags"]);
    Tensor weighing = nn::cross_entropy(scores, batch["tags"], {.weight = weight});
    metrics.add("ignoring", ignoring.detach());
    metrics.add("blend", 2 * weighing - ignoring + scores.mean());
    switch (kind) {
      case Kind::ignoring: return ignoring;
      case Kind::weighing: return weighing;
      case Kind::scaled: return 0.5 * ignoring + 1;
      case Kind::minimized: {
        const Tensor tripled = 3 * weighing;
        minimize(tripled, "main");
        return tripled + 1;
      }
      case Kind::mixed: return ignoring + 0.5 * weighing + scores.square().mean();
    }
    return {};
  }

  Kind kind;
};

struct TaggingSplit {
  int64_t batch_size, accumulate, test_batch_size;
};

/// All that a run reports, and then its weights.
Tensor tagging_run(Tagging::Kind kind, Device device, const TaggingSplit& split,
                   const std::shared_ptr<dist::Communicator>& job = nullptr) {
  const auto dataset = [](data::Split which) {
    const uint32_t seed = which == data::Split::train ? 1 : 5;
    const Tensor tags = test::seeded({49, 3, 4}, seed + 1).argmax(2);
    return data::tensor_dataset({{"x", test::seeded({49, 3, 2}, seed)},
                                 {"tags", where(test::seeded({49, 3}, seed + 2).gt(0.3), -100, tags)}});
  };
  const Recipe recipe{.model = [](int) { return nn::Linear(2, 4); },
                      .optimizer = optim::SGDOptions{},
                      .dataset = dataset,
                      .test_batch_size = split.test_batch_size,
                      .accumulate = split.accumulate,
                      .task = Tagging(kind)};
  std::vector<double> seen;
  const auto note = [&](const Score& score) {
    seen.push_back(score.loss);
    for (const auto& [name, value] : score.metrics) seen.push_back(value);
  };
  const auto callback = [&](const Progress& progress) {
    note(progress.train);
    if (progress.test) note(*progress.test);
    return Next::go_on;
  };
  const Settings settings{
      .epochs = 1, .batch_sizes = {split.batch_size}, .rates = {0.5}, .device = to_string(device)};
  for (const Tensor& parameter : fit(recipe, settings, callback, job).model->parameters()) {
    for (const double value : parameter.to_vector()) seen.push_back(value);
  }
  return Tensor::from(seen, {std::ssize(seen)});
}

TEST_CASE("a task with ignored labels or class weights doesn't depend on the split", "[job][split]") {
  using enum Tagging::Kind;
  const Device device = EACH_JOB_DEVICE();
  const auto job = test::join();
  const auto kind = GENERATE(ignoring, weighing, scaled, minimized, mixed);
  // The last step has one sample, so the other ranks' batches are empty.
  const Tensor expected = tagging_run(kind, device, {12, 1, 49});
  for (const int64_t accumulate : {1, 2}) {
    if (kind == mixed && accumulate > 1) break;
    CAPTURE(kind, accumulate);
    CHECK(test::close(tagging_run(kind, device, {12 / job->size() / accumulate, accumulate, 4}, job),
                      expected, {.relative = 1e-4, .absolute = 1e-5}));
  }
}

TEST_CASE("a task that accumulates losses of several counts is told the cure", "[split]") {
  const Device device = EACH_JOB_DEVICE();
  CHECK_ERROR(tagging_run(Tagging::Kind::mixed, device, {6, 2, 4}), "instead of accumulating");
}

}  // namespace
}  // namespace wick::trainer
