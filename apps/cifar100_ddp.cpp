// CIFAR-100 with SGD, SyncBatchNorm on features, and validation.

#include <wick/apps/trainer/app.h>
#include <wick/layers/models/models.h>

using namespace wick;

int main(int argc, char** argv) {
  trainer::App app{
      .name = "wick-cifar100-ddp",
      .description = "Trains a small network with SyncBatchNorm on CIFAR-100.",
      .settings = {.dataset = "cifar100",
                   .epochs = 10,
                   .batch_sizes = {64},
                   .rates = {0.01},
                   .seed = 0,
                   .download = true},
  };

  return app.run(argc, argv, [&](const trainer::Job&) {
    return trainer::Recipe{
        .name = "cifar100_net",
        .model = models::cifar100_net,
        .optimizer = optim::SGDOptions{.momentum = 0.5},
        .sync_batch_norm = !app.settings.as_written,
        .transform = {.mean = {0.5071, 0.4867, 0.4408}, .std = {0.2675, 0.2565, 0.2761}},
        .reshuffle = !app.settings.as_written,
        .lines = {.step = "Rank 0, loss: {loss:.6f}, acc: {accuracy:.4f}",
                  .epoch =
                      "Epoch {epoch}/{epochs}, loss: {train_loss:.4f}, validation loss: {test_loss:.4f}, "
                      "validation acc: {correct}/{total} ({test_percent:.2f}%)"},
    };
  });
}
