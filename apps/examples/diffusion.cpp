// A diffusion model (Ho et al., 2020). After each epoch it draws new digits into diffusion.png.
#include <wick/apps/trainer/app.h>
#include <wick/wick.h>

using namespace wick;

namespace {

constexpr int kSteps = 1000;
constexpr int kTimeFeatures = 32;

struct Block : nn::Network<Block> {
  Block(int inputs, int channels)
      : first(child("first", nn::Conv2d(inputs, channels, 3, {.padding = 1}))),
        shift(child("shift", nn::Linear(kTimeFeatures, channels))),
        rest(child("rest", nn::Sequential{nn::GroupNorm(4, channels), nn::SiLU(),
                                          nn::Conv2d(channels, channels, 3, {.padding = 1})})) {}

  Tensor forward(const Tensor& input, const Tensor& time) {
    const Tensor x = first(input) + shift(time).unsqueeze(2).unsqueeze(3);
    return nn::silu(x + rest(x));
  }

  nn::Conv2d first;
  nn::Linear shift;
  nn::Sequential rest;
};

/// A small U-Net that estimates the noise in pictures, given the step of each.
struct Denoiser : nn::Network<Denoiser> {
  Block down = child("down", Block(1, 16)), middle = child("middle", Block(16, 32));
  Block bottom = child("bottom", Block(32, 32)), back = child("back", Block(64, 16));
  Block up = child("up", Block(32, 16));
  nn::Conv2d head = child("head", nn::Conv2d(16, 1, 1));
  nn::Parameter frequencies = buffer("frequencies", Tensor::linspace(0, -7, kTimeFeatures / 2).exp());
  /// The share of a picture's variance that is left at each step.
  nn::Parameter signal = buffer("signal", (1 - Tensor::linspace(1e-4, 0.02, kSteps)).cumprod(0));

  Tensor forward(const Tensor& noisy, const Tensor& steps) {
    const Tensor angles = steps.unsqueeze(1) * frequencies.unsqueeze(0);
    const Tensor time = cat({angles.sin(), angles.cos()}, 1);
    const Tensor large = down(noisy, time);
    const Tensor small = middle(nn::avg_pool2d(large, 2), time);
    Tensor x = bottom(nn::avg_pool2d(small, 2), time);
    x = back(cat({small, nn::interpolate(x, {.scale_factor = 2})}, 1), time);
    return head(up(cat({large, nn::interpolate(x, {.scale_factor = 2})}, 1), time));
  }

  Tensor add_noise(const Tensor& images, const Tensor& noise, const Tensor& steps) const {
    const Tensor share = signal.index({steps}).view({-1, 1, 1, 1});
    return share.sqrt() * images + (1 - share).sqrt() * noise;
  }
};

struct Denoising : trainer::TaskFor<Denoiser> {
  explicit Denoising(int64_t sampling_steps) : jumps(sampling_steps) {}

  void prepare(trainer::Setup& setup) override {
    if (setup.job().leads()) start = Tensor::randn({16, 1, 28, 28}, {.device = setup.job().device});
  }

  Tensor loss(Denoiser& model, const data::Batch& batch, trainer::Metrics& /*metrics*/) override {
    const Tensor steps = batch_randint(0, kSteps, {batch.size()}, batch.images.device());
    const Tensor noise = Tensor::randn_like(batch.images);
    return nn::mse_loss(model(model.add_noise(batch.images, noise, steps), steps), noise);
  }

  /// Goes from noise to pictures in a few long jumps (Song et al., 2021).
  void end_epoch(Denoiser& model) override {
    if (!start.defined() || jumps == 0) return;
    Tensor images = Tensor::zeros_like(start), noise = start;
    for (int64_t left = jumps; left > 0; --left) {
      const int64_t step = left * kSteps / jumps - 1;
      const Tensor steps = Tensor::full({1}, step, {DType::int64, start.device()});
      const Tensor noisy = model.add_noise(images, noise, steps);
      const Tensor share = model.signal[step];
      images = ((noisy - (1 - share).sqrt() * model(noisy, steps)) / share.sqrt()).clamp(-1, 1);
      noise = (noisy - share.sqrt() * images) / (1 - share).sqrt();
    }
    data::save_image("diffusion.png", images / 2 + 0.5, 4);
  }

  int64_t jumps;
  Tensor start;  ///< Only rank 0 has it.
};

}  // namespace

int main(int argc, char** argv) {
  int64_t jumps = 50;
  const trainer::Flag::Options limits{.max = kSteps, .scope = trainer::Scope::job};
  trainer::App app{.name = "diffusion",
                   .description = "Trains a diffusion model.",
                   .settings = {.dataset = "mnist", .epochs = 10, .batch_sizes = {64}, .rates = {0.002}},
                   .flags = {{"--sampling-steps", &jumps, "Of the picture; 0 draws none", limits}}};
  return app.run(argc, argv, [&](const trainer::Job&) {
    return trainer::Recipe{.name = "diffusion",
                           .model = [](int) { return Denoiser(); },
                           .optimizer = optim::AdamOptions{},
                           .transform = {.mean = {0.5}, .std = {0.5}},
                           .task = Denoising(jumps),
                           .average_decay = 0.99};
  });
}
