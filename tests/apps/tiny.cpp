// An app that has all that makes training hard to repeat, and steps in a millisecond: dropout, augmentation,
// SyncBatchNorm, accumulation, momentum and a schedule. Each rank tells its process and its final weights.

#include <fmt/core.h>
#include <unistd.h>

#include <wick/apps/trainer/app.h>
#include <wick/data/checksum.h>
#include <wick/layers/layers.h>
#include <wick/layers/sequential.h>

using namespace wick;

namespace {

/// Throws in one of its calls.
class Trap final : public nn::Module {
 public:
  explicit Trap(int64_t call) : calls_left_(call) {}

  Tensor forward(Tensor input) override {
    if (training() && --calls_left_ == 0) throw Error("the trap has sprung");
    return input;
  }

 private:
  int64_t calls_left_;
};

nn::Sequential tiny_net(int classes, int64_t trap) {
  return {nn::Conv2d(3, 4, 4, {.stride = 4}),
          nn::BatchNorm2d(4),
          nn::ReLU(),
          nn::MaxPool2d(2),
          nn::Dropout(0.25),
          nn::Flatten(),
          Trap(trap),
          nn::Linear(64, classes)};
}

}  // namespace

int main(int argc, char** argv) {
  int64_t accumulate = 1;
  int64_t classes = 10;
  int64_t trap = 0;
  bool adam = false;
  trainer::App app{.name = "wick-tiny",
                   .description = "Trains a tiny network, for tests.",
                   .settings = {.dataset = "cifar10", .epochs = 2, .batch_sizes = {4}, .rates = {0.05}},
                   .flags = {{"--accumulate", &accumulate, "Batches per update", {.min = 1}},
                             {"--adam", &adam, "Instead of SGD"},
                             {"--classes", &classes, "The model's, whatever the data set has", {.min = 1}},
                             {"--trap", &trap, "Fails in this batch", {.scope = trainer::Scope::rank}}}};

  int rank = 0;
  nn::Sequential model;
  const int exit_code = app.run(argc, argv, [&](const trainer::Job& job) {
    rank = job.ranks->rank();
    fmt::print("rank {} is process {} with {} threads on GPU {}\n", rank, getpid(), num_threads(), job.gpu);
    trainer::Recipe recipe{
        .name = "tiny",
        .model = [&](int) { return model = tiny_net(static_cast<int>(classes), trap); },
        .optimizer = optim::SGDOptions{.momentum = 0.9},
        .scheduler = [](auto& optimizer) { return optim::StepLR(optimizer, {.gamma = 0.9}); },
        .sync_batch_norm = true,
        .transform = {.augment = {data::random_crop(32, 2), data::random_flip(), data::random_rotation(10)}},
        .accumulate = accumulate};
    if (adam) recipe.optimizer = optim::AdamOptions{};
    return recipe;
  });
  if (exit_code == 0)
    fmt::print("rank {} ends with weights {:08x}\n", rank, data::checksum(model.state_dict()));
  return exit_code;
}
