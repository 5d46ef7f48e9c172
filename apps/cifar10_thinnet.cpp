// CIFAR-10 with ThinNet, SyncBatchNorm and a log file. Try it with --amp and --cudnn_benchmark.

#include <wick/apps/trainer/app.h>
#include <wick/layers/models/models.h>

using namespace wick;

int main(int argc, char** argv) {
  double momentum = 0.9;
  int64_t width = 32;

  trainer::App app{
      .name = "wick-cifar10-thinnet",
      .description = "Trains ThinNet with SyncBatchNorm on CIFAR-10.",
      .settings = {.dataset = "cifar10", .epochs = 5, .batch_sizes = {512}, .rates = {0.001}, .seed = 0},
      .flags = {
          {"--momentum", &momentum, "SGD's momentum"},
          {"--width", &width, "The channels of the first three convolutions", {.min = 1, .max = 1024}},
      }};

  return app.run(argc, argv, [&](const trainer::Job&) {
    return trainer::Recipe{
        .name = "thin_net",
        .width = static_cast<double>(width),
        .model = [&](int classes) { return models::thin_net(classes, static_cast<int>(width)); },
        .optimizer = optim::SGDOptions{.momentum = momentum},
        .sync_batch_norm = true,
        .lines = {.start = "Namespace({settings})",
                  .epoch = "Train Epoch # {epoch_index}@0 [{batch:>5}/{batches}] \tloss: {train_loss:>7.6f}\n"
                           "\tTest Epoch #{epoch_index:>2}: {correct}/{total} ({test_percent:.2f}%)",
                  .end = "{seconds:.3f}"},
        .log_file = "cifar_10.log",
    };
  });
}
