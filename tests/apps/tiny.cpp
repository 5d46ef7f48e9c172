// An app that has all that makes training hard to repeat, and steps in a millisecond: dropout, augmentation,
// SyncBatchNorm, accumulation, momentum and a schedule. Each rank tells its process and its final weights. It
// is also a host with data sets and signal handlers of its own.

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include <wick/apps/trainer/app.h>
#include <wick/apps/trainer/download.h>
#include <wick/data/checksum.h>
#include <wick/data/images/framed.h>
#include <wick/layers/layers.h>
#include <wick/layers/sequential.h>

using namespace wick;

namespace {

/// Throws in one of its calls, or stalls there for ever.
class Trap final : public nn::Module {
 public:
  Trap(int64_t call, bool stalls) : calls_left_(call), stalls_(stalls) {}

  Tensor forward(Tensor input) override {
    if (!training() || --calls_left_ != 0) return input;
    if (!stalls_) throw Error("the trap has sprung");
    while (true) pause();
  }

 private:
  int64_t calls_left_;
  bool stalls_;
};

nn::Sequential tiny_net(int classes, const Trap& trap) {
  return {nn::Conv2d(3, 4, 4, {.stride = 4}),
          nn::BatchNorm2d(4),
          nn::ReLU(),
          nn::MaxPool2d(2),
          nn::Dropout(0.25),
          nn::Flatten(),
          trap,
          nn::Linear(64, classes)};
}

/// CIFAR-10 as a set that the trainer didn't read: in tensors, behind a function, or with a mistake.
data::Dataset own_set(const std::string& kind, const data::Dataset& cifar, data::Split split) {
  const bool test = split == data::Split::test;
  if (kind == "tensors") return {cifar.images(), cifar.labels()};
  if (kind == "other-size") return {cifar.images().slice(2, 0, test ? 16 : 32), cifar.labels()};
  if (kind == "other-classes") return test ? cifar : data::Dataset(cifar.images(), cifar.labels());
  std::vector<data::Image> pictures(cifar.size());
  for (int64_t index = 0; index < cifar.size(); ++index) pictures[index] = data::image_at(cifar, index);
  if (kind == "failing") pictures.clear();
  return data::framed_dataset(
      {.read = [pictures](int64_t index) { return pictures.at(index); }, .framing = {.size = 32}},
      cifar.labels(), {}, {.memory = kind == "streamed" ? 0 : INT64_MAX});
}

/// Makes one of the mistakes of an app's author.
void spoil(const std::string& flaw, trainer::Recipe& recipe, trainer::Settings& settings) {
  if (flaw == "model") recipe.model = nullptr;
  if (flaw == "head") recipe.freeze_body = true;
  if (flaw == "accumulate") recipe.accumulate = 0;
  if (flaw == "schedulers")
    recipe.step_scheduler = [](auto& optimizer, int64_t) { return optim::StepLR(optimizer, {}); };
  if (flaw == "data") settings.dataset.clear();
  if (flaw == "pattern") recipe.lines.epoch = "{los}";
}

constexpr int kSignals[] = {SIGINT, SIGTERM, SIGUSR1, SIGXFSZ};

void host_handler(int /*signal*/) {}

}  // namespace

int main(int argc, char** argv) {
  int64_t accumulate = 1;
  int64_t classes = 10;
  int64_t trap = 0;
  bool adam = false;
  bool stall = false;
  std::string own, flaw;
  trainer::App app{.name = std::filesystem::path(argv[0]).filename(),
                   .description = "Trains a tiny network, for tests.",
                   .settings = {.epochs = 2, .batch_sizes = {4}, .rates = {0.05}},
                   .flags = {{"--accumulate", &accumulate, "Batches per update", {.min = 1}},
                             {"--adam", &adam, "Instead of SGD"},
                             {"--classes", &classes, "The model's, whatever the data set has", {.min = 1}},
                             {"--own-data", &own, "A kind of own_set()"},
                             {"--flaw", &flaw, "One that spoil() knows"},
                             {"--stall", &stall, "The trap hangs instead", {.scope = trainer::Scope::rank}},
                             {"--trap", &trap, "Fails in this batch", {.scope = trainer::Scope::rank}}}};
  app.flags.push_back(
      {"--out", &app.settings.out, "Without its other name", {.scope = trainer::Scope::rank}});

  for (const int signal : kSignals) std::signal(signal, host_handler);
  int rank = 0;
  nn::Sequential model;
  const int exit_code = app.run(argc, argv, [&](const trainer::Job& job) {
    rank = job.ranks->rank();
    fmt::print("rank {} is process {} with {} threads on GPU {}\n", rank, getpid(), num_threads(), job.gpu);
    trainer::Recipe recipe{
        .name = "tiny",
        .model = [&](int) { return model = tiny_net(static_cast<int>(classes), Trap(trap, stall)); },
        .optimizer = optim::SGDOptions{.momentum = 0.9},
        .scheduler = [](auto& optimizer) { return optim::StepLR(optimizer, {.gamma = 0.9}); },
        .sync_batch_norm = true,
        .transform = {.augment = {data::random_crop(32, 2), data::random_flip(), data::random_rotation(10)}},
        .accumulate = accumulate};
    if (adam) recipe.optimizer = optim::AdamOptions{};
    if (own.empty() && app.settings.dataset.empty()) app.settings.dataset = "cifar10";
    if (!own.empty()) {
      recipe.dataset = [&, ranks = job.ranks](data::Split split) {
        const trainer::DownloadOptions offline{.no_download = true};
        return own_set(own, load_or_download(*ranks, "cifar10", app.settings.data, split, INT64_MAX, offline),
                       split);
      };
    }
    spoil(flaw, recipe, app.settings);
    return recipe;
  });
  for (const int signal : kSignals) {
    if (std::signal(signal, SIG_DFL) == host_handler) fmt::print("signal {} is the host's again\n", signal);
  }
  if (exit_code == 0)
    fmt::print("rank {} ends with weights {:08x}\n", rank, data::checksum(model.state_dict()));
  return exit_code;
}
