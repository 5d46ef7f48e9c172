// CIFAR-10 with Adam, flips and crops.

#include <wick/apps/trainer/app.h>
#include <wick/layers/models/models.h>

using namespace wick;

int main(int argc, char** argv) {
  trainer::App app{
      .name = "wick-cifar10-cnn",
      .description = "Trains a small convolutional network on CIFAR-10.",
      .settings = {.dataset = "cifar10",
                   .epochs = 10,
                   .batch_sizes = {32},
                   .rates = {0.001},
                   .seed = 42,
                   .download = true},
  };

  return app.run(argc, argv, [&](const trainer::Job&) {
    return trainer::Recipe{
        .name = "cifar10_cnn",
        .model = models::cifar10_cnn,
        .optimizer = optim::AdamOptions{},
        .transform = {.augment = {data::random_flip(), data::random_crop(32, 4)},
                      .mean = {0.5},
                      .std = {0.5}},
        .reshuffle = !app.settings.as_written,
        .lines = {.epoch = "Epoch {epoch}/{epochs}, Average Loss: {train_loss:.4f}\n"
                           "Test loss: {test_loss:.4f}, accuracy: {correct}/{total} ({test_percent:.2f}%)"},
    };
  });
}
