#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include <wick/apps/trainer/fit.h>
#include <wick/data/file.h>
#include <wick/kernels/runtime/memory.h>
#include <wick/tests/support/crowded_gpu.h>
#include <wick/tests/support/errors.h>
#include <wick/tests/support/seeded.h>
#include <wick/tests/support/temporary_folder.h>
#include <wick/wick.h>

namespace wick::trainer {
namespace {

/// Forty points, which belong to the class of their largest coordinate.
Recipe points_recipe() {
  return {.model = [](int classes) { return nn::Linear(3, classes); },
          .optimizer = optim::AdamOptions{},
          .dataset =
              [](data::Split split) {
                const Tensor points = test::seeded({40, 3}, split == data::Split::train ? 1 : 2);
                return data::tensor_dataset({{"points", points}, {"labels", points.argmax(1)}});
              }};
}

Settings settings_for(Device device) {
  return {.epochs = 6, .batch_sizes = {8}, .rates = {0.1}, .device = to_string(device)};
}

/// What the work writes to standard output and standard error.
std::string output_of(const std::function<void()>& work) {
  const test::TemporaryFolder folder;
  const std::string path = folder / "output";
  const int saved[] = {dup(1), dup(2), open(path.c_str(), O_WRONLY | O_CREAT, 0600)};
  std::fflush(nullptr);
  for (const int stream : {1, 2}) dup2(saved[2], stream);
  work();
  std::fflush(nullptr);
  for (const int stream : {1, 2}) dup2(saved[stream - 1], stream);
  for (const int descriptor : saved) close(descriptor);
  return data::read_file(path);
}

std::vector<void (*)(int)> signal_handlers() {
  std::vector<void (*)(int)> handlers;
  for (int signal = 1; signal < SIGRTMIN; ++signal) {
    struct sigaction action = {};
    // The simulator catches the host's stray accesses by these.
    if (signal != SIGSEGV && signal != SIGBUS) sigaction(signal, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

TEST_CASE("fit trains without output, files or signal handlers, and leaves the thread's settings") {
  Settings settings = settings_for(EACH_DEVICE());
  settings.threads = num_threads() + 1;
  settings.no_fusion = true;
  const test::TemporaryFolder folder;
  const auto before = std::filesystem::current_path();
  std::filesystem::current_path(folder / "");
  const auto handlers = signal_handlers();
  bool handlers_stayed = true;
  std::vector<Progress> told;
  FitResult result;
  const std::string output = output_of([&] {
    result = fit(points_recipe(), settings, [&](const Progress& progress) {
      handlers_stayed = handlers_stayed && signal_handlers() == handlers;
      told.push_back(progress);
      return Next::go_on;
    });
  });
  CHECK(std::filesystem::is_empty("."));
  std::filesystem::current_path(before);
  CHECK(output.empty());
  CHECK(handlers_stayed);
  CHECK((num_threads() == settings.threads - 1 && nn::fusion_enabled() && math_settings().deterministic));

  CHECK((result.epochs == 6 && result.steps == 30 && !result.stopped && !result.model->training()));
  CHECK(result.test.accuracy() > 0.8);
  REQUIRE(told.size() == 36);
  CHECK((told[4].step == 5 && !told[4].test && told[4].train.total == 8));
  CHECK((told[5].epoch == 1 && told[5].test && told[5].train.total == 40));
  CHECK(told.back().test->loss == result.test.loss);
}

TEST_CASE("fit's callback stops it early, and a later call resumes to the same weights") {
  const Device device = EACH_DEVICE();
  const bool after_epoch = GENERATE(false, true);
  const test::TemporaryFolder folder;
  Settings settings = settings_for(device);
  settings.deterministic = true;
  const FitResult whole = fit(points_recipe(), settings);

  settings.out = folder / "run";
  const FitResult early = fit(points_recipe(), settings, [&](const Progress& progress) {
    return (after_epoch ? progress.test && progress.epoch == 2 : progress.step == 7) ? Next::stop
                                                                                     : Next::go_on;
  });
  CHECK(early.stopped);
  CHECK(early.steps == (after_epoch ? 10 : device == Device::cpu ? 7 : 8));
  CHECK(early.test.total == 40);
  CHECK(test::equal(data::load_weights(settings.out + "/model.safetensors").tensors[0].tensor,
                    early.model->parameters()[0]));
  CHECK_ERROR(fit(points_recipe(), settings), "already holds a run");
  settings.resume = true;
  CHECK(test::equal(fit(points_recipe(), settings).model->parameters()[0], whole.model->parameters()[0]));
}

/// A task whose loss is any function.
struct Scripted : Task {
  using Loss = std::function<Tensor(const Tensor& output, Metrics& metrics)>;
  explicit Scripted(Loss given) : function(std::move(given)) {}
  Tensor loss(nn::Module& model, const data::Batch& batch, Metrics& metrics) override {
    Tensor value = function(model(batch.images), metrics);
    if (!optimizer.empty()) minimize(value, optimizer);
    return value;
  }
  Loss function;
  std::string optimizer;
};

/// Counts its batches in a tensor that was made before the run.
struct Counting : Classification {
  void prepare(Setup& setup) override { count = setup.add_tensor("count", count); }
  Tensor loss(nn::Module& model, const data::Batch& batch, Metrics& metrics) override {
    count.add_(Tensor::full({}, batch.weight, count.options()));
    return nn::cross_entropy(model(batch.images), batch.labels,
                             {.loss_and_correct = metrics.loss_and_correct()});
  }
  Tensor count = Tensor::zeros({});
};

TEST_CASE("a task's tensor starts afresh in each run") {
  const Settings settings = settings_for(EACH_DEVICE());
  Recipe recipe = points_recipe();
  recipe.task = Counting();
  for (int run = 0; run < 2; ++run)
    CHECK(dynamic_cast<Counting&>(*fit(recipe, settings).task).count.item() == 30);
}

TEST_CASE("fit throws for wrong settings and for a task's mistakes") {
  const Settings usual = settings_for(Device::cpu);
  CHECK_ERROR(fit(points_recipe(), {.rates = {0.1, 0.2}}), "one rate");
  CHECK_ERROR(fit(points_recipe(), {.batch_sizes = {0}}), "batch-size", "'0'");
  CHECK_ERROR(fit(points_recipe(), {.log_interval = 0}), "log-interval");
  CHECK_ERROR(fit(points_recipe(), {.device = "tpu"}), "tpu");
  CHECK_ERROR(fit(points_recipe(), {.gpu_ids = {1, 1}}), "gpu-ids", "only once");
  const auto with = [&](const Scripted& task) {
    Recipe recipe = points_recipe();
    recipe.task = task;
    return fit(recipe, usual);
  };
  const auto adding = [](const std::vector<std::string>& names) {
    return Scripted([names](const Tensor& output, Metrics& metrics) {
      for (const std::string& name : names) metrics.add(name, output * 0 + 2);
      return output.mean();
    });
  };
  CHECK(with(adding({"loss"})).test.loss == 2);
  CHECK(with(adding({"a/b", "accuracy"})).test.metrics == MetricValues{{"a/b", 2}, {"accuracy", 2}});
  CHECK_ERROR(with(adding({"a b"})), "\"a b\"");
  std::vector<std::string> many;
  while (many.size() < 70) many.push_back(std::to_string(many.size()));
  CHECK(with(adding(many)).test.metrics.size() == 70);
  CHECK_ERROR(with(Scripted([](const Tensor& output, Metrics&) { return output; })), "[8, 3]", "mean()");
  Scripted astray = adding({});
  astray.optimizer = "critic";
  CHECK_ERROR(with(astray), "no optimizer called \"critic\"");
}

TEST_CASE("a step that takes two thirds of the GPU trains through short batches, profiles and evaluations") {
  NEEDS_SIMULATOR();
  fit(points_recipe(), settings_for(Device::cuda));  // The thread keeps cuBLAS's workspaces from here on.
  const test::CrowdedGpu gpu(42);
  const auto take_memory = [](const Tensor& points) {
    const size_t bytes = points.size(0) << 22;
    zero_bytes(Buffer(bytes, points.device()).data(), points.device(), bytes);
    return points;
  };
  Recipe recipe = points_recipe();
  recipe.model = [&](int classes) {
    return nn::Sequential{nn::Linear(3, classes), nn::Lambda("TakeMemory", take_memory)};
  };
  recipe.keep_best = true;
  const test::TemporaryFolder folder;
  const auto weights = [&](bool no_graph) {
    Settings settings = settings_for(Device::cuda);
    settings.epochs = 3;
    settings.batch_sizes = {7};  // An epoch has three profiled steps, two others, and a last one of 5 points.
    settings.profile = true;
    settings.no_graph = no_graph;
    settings.out = folder / (no_graph ? "eager" : "replayed");
    return data::checksum(fit(recipe, settings).model->state_dict());
  };
  CHECK(weights(false) == weights(true));
}

}  // namespace
}  // namespace wick::trainer
