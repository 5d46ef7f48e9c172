// CIFAR-100 with MobileNetV2, as a sweep over batch sizes and rates. `wick runs` compares the results.

#include <fmt/core.h>

#include <wick/apps/trainer/app.h>
#include <wick/layers/models/models.h>

using namespace wick;

int main(int argc, char** argv) {
  double width = 3;

  trainer::App app{
      .name = "wick-cifar100-mobilenet",
      .description = "Trains MobileNetV2 on CIFAR-100, once for each pair of a batch size and a rate.",
      .settings = {.dataset = "cifar100",
                   .epochs = 150,
                   .batch_sizes = {32, 64, 128},
                   .rates = {0.1, 0.01},
                   .seed = 2023,
                   .download = true},
      .flags = {{"--width", &width, "Times the paper's channels", {.min = 0.0625, .max = 16}}},
  };

  return app.run(argc, argv, [&](const trainer::Job& job) {
    if (job.device == Device::cuda) fmt::print("Use GPU: {} for training\n", job.gpu);

    return trainer::Recipe{
        .name = "mobilenet_v2",
        .width = width,
        .model = [&](int classes) { return models::mobilenet_v2(classes, width); },
        .optimizer = optim::SGDOptions{},
        .transform = {.augment = {data::random_crop(32, 4), data::random_flip(), data::random_rotation(15)},
                      .mean = {0.5070751592371323, 0.48654887331495095, 0.4409178433670343},
                      .std = {0.2673342858792401, 0.2564384629170883, 0.27615047132568404}},
        .reshuffle = !app.settings.as_written,
        .lines = {.start = "start training for lr {lr}",
                  .epoch = "Train Epoch: {epoch_index} \tLoss: {train_loss}",
                  .end = "\nTest set: Avg. loss: {test_loss:.4f}, Accuracy: {correct}/{total} "
                         "({test_percent:.0f}%)\n"},
        .tags = {{"language", "c++"},
                 {"size", fmt::format("{}x", width)},
                 {"learning_rate", "{lr}"},
                 {"epoch", "{epochs}"},
                 {"batch_size", "{batch_size}"}},
    };
  });
}
