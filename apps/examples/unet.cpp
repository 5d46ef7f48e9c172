// A U-Net (Ronneberger et al., 2015) that finds the strokes in a noisy picture, and labels each pixel with
// its digit.
#include <wick/apps/trainer/app.h>
#include <wick/wick.h>

using namespace wick;

namespace {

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
  return {Level(1, 16, Level(16, 32, convolutions(32, 64))), nn::Conv2d(16, classes + 1, 1)};
}

struct Segmenting : trainer::Task {
  Tensor loss(nn::Module& model, const data::Batch& batch, trainer::Metrics& metrics) override {
    const Tensor ink = batch.images.squeeze(1).gt(0.5);
    const Tensor wanted = ink * (batch.labels.unsqueeze(1).unsqueeze(2) + 1);  // The background is class 0.
    const Tensor logits = model(batch.images + 0.3 * Tensor::randn_like(batch.images));
    const Tensor found = logits.argmax(1);
    metrics.add("iou", found.eq(wanted).logical_and(ink).sum({1, 2}) /
                           found.logical_or(ink).sum({1, 2}).clamp_min(1));
    return nn::cross_entropy(logits, wanted);
  }
};

}  // namespace

int main(int argc, char** argv) {
  trainer::App app{.name = "unet",
                   .description = "Trains a U-Net that segments digits.",
                   .settings = {.dataset = "mnist", .epochs = 2, .batch_sizes = {32}, .rates = {0.003}}};
  return app.run(argc, argv, [](const trainer::Job&) {
    return trainer::Recipe{
        .name = "unet", .model = unet, .optimizer = optim::AdamOptions{}, .task = Segmenting()};
  });
}
