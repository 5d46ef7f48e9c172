// A U-Net (Ronneberger et al., 2015) that labels each pixel of a stroke with its digit. The pictures are
// shifted and turned at random, and their masks move with them.
#include <string>

#include <wick/apps/trainer/app.h>
#include <wick/apps/trainer/download.h>
#include <wick/wick.h>

using namespace wick;

namespace {

constexpr int kOutside = 255;  ///< The label of a pixel that comes from outside the picture.

nn::Sequential convolutions(int inputs, int outputs) {
  const nn::ConvOptions same{.padding = 1, .bias = false};
  return {nn::Conv2d(inputs, outputs, 3, same),  nn::BatchNorm2d(outputs), nn::ReLU(),
          nn::Conv2d(outputs, outputs, 3, same), nn::BatchNorm2d(outputs), nn::ReLU()};
}

/// One level of the U. What `lower` makes of a half-sized image is joined to the full-sized one.
struct Level : nn::Network<Level> {
  Level(int inputs, int channels, nn::Sequential::Entry lower)
      : down(child("down", convolutions(inputs, channels))),
        across(
            child("across", nn::Sequential{nn::MaxPool2d(2), std::move(lower),
                                           nn::ConvTranspose2d(2 * channels, channels, 2, {.stride = 2})})),
        up(child("up", convolutions(2 * channels, channels))) {}

  Tensor forward(const Tensor& x) {
    const Tensor skip = down(x);
    return up(cat({skip, across(skip)}, 1));
  }

  nn::Sequential down, across, up;
};

nn::Sequential unet(int classes) {
  return {Level(1, 16, Level(16, 32, convolutions(32, 64))), nn::Conv2d(16, classes, 1)};
}

struct Segmenting : trainer::Task {
  Tensor loss(nn::Module& model, const data::Batch& batch, trainer::Metrics& metrics) override {
    const Tensor logits = model(batch["image"]);
    metrics.add("miou", trainer::mean_iou(logits, batch["mask"], kOutside));
    return nn::cross_entropy(logits, batch["mask"], {.ignore_index = kOutside});
  }
};

/// Makes each sample when it is needed. For pictures of your own, `read` would open two files.
data::Dataset with_masks(const data::Dataset& digits) {
  const auto read = [digits](int64_t index) {
    const Tensor image = digits.images()[index];
    return data::Sample{{"image", image}, {"mask", where(image[0].gt(127), digits.labels()[index] + 1, 0)}};
  };
  std::vector<std::string> classes = digits.classes();
  classes.insert(classes.begin(), "background");
  return data::lazy_dataset(
      digits.size(), read,
      {.image = "image", .masks = {{"mask", kOutside}}, .classes = classes, .checksum = digits.checksum()});
}

}  // namespace

int main(int argc, char** argv) {
  std::string name = "mnist";
  trainer::App app{.name = "unet",
                   .description = "Trains a U-Net that segments digits.",
                   .settings = {.epochs = 2, .batch_sizes = {32}, .rates = {0.003}},
                   .flags = {{"--dataset", &name, "The pictures", {.choices = {"mnist", "fashion-mnist"}}}}};
  return app.run(argc, argv, [&](const trainer::Job& job) {
    const auto dataset = [&](data::Split split) {
      const trainer::Settings& given = app.settings;
      return with_masks(trainer::load_or_download(*job.ranks, name, given.data, split, trainer::kUnlimited,
                                                  {.mirror = given.mirror, .no_download = !given.download}));
    };
    return trainer::Recipe{.name = "unet",
                           .model = unet,
                           .optimizer = optim::AdamOptions{},
                           .sync_batch_norm = true,
                           .dataset = dataset,
                           .transform = {.augment = {data::random_crop(28, 3), data::random_rotation(15)}},
                           .task = Segmenting(),
                           .keep_best = true,
                           .goal = trainer::highest("miou")};
  });
}
