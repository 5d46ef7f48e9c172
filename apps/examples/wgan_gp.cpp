// A Wasserstein GAN with a gradient penalty (Gulrajani et al., 2017). After each epoch it draws new digits
// into wgan_gp.png.
#include <wick/apps/trainer/app.h>
#include <wick/wick.h>

using namespace wick;

namespace {

constexpr int kLatent = 32;
constexpr optim::AdamOptions kAdam{.beta1 = 0, .beta2 = 0.9};

// clang-format off
nn::Sequential make_generator(int /*classes*/) {
  const nn::ConvTransposeOptions doubling{.stride = 2, .padding = 1, .bias = false};
  return {
      nn::ConvTranspose2d(kLatent, 64, 7, {.bias = false}), nn::BatchNorm2d(64), nn::ReLU(),
      nn::ConvTranspose2d(64, 32, 4, doubling),             nn::BatchNorm2d(32), nn::ReLU(),
      nn::ConvTranspose2d(32, 1, 4, doubling),              nn::Tanh(),
  };
}

/// The penalty is on each picture's own gradient, so the critic can't have a BatchNorm.
nn::Sequential make_critic() {
  const nn::ConvOptions halving{.stride = 2, .padding = 1};
  return {
      nn::Conv2d(1, 16, 4, halving),                        nn::LeakyReLU(0.2),
      nn::Conv2d(16, 32, 4, halving), nn::GroupNorm(1, 32), nn::LeakyReLU(0.2),
      nn::Flatten(),                  nn::Linear(32 * 7 * 7, 1, {.bias = false}),
  };
}
// clang-format on

Tensor forge(nn::Module& generator, const Tensor& real) {
  return generator(batch_randn({real.size(0), kLatent, 1, 1}, real.options()));
}

struct Forging : trainer::Task {
  explicit Forging(int64_t steps) : critic_steps(steps) {}

  void prepare(trainer::Setup& setup) override {
    critic = make_critic();
    setup.add_model("critic", critic);
    optim::AdamOptions options = kAdam;
    options.lr = setup.lr();
    setup.add_optimizer("critic", optim::Adam(critic.parameters(), options));
    if (setup.job().leads()) codes = Tensor::randn({16, kLatent, 1, 1}, {.device = setup.job().device});
  }

  Tensor gradient_penalty(const Tensor& real, const Tensor& fakes) {
    const EnableGrad enable_grad;  // Evaluation needs this gradient too.
    const Tensor shares = batch_rand({real.size(0), 1, 1, 1}, real.options());
    const Tensor between = real.lerp(fakes, shares).requires_grad_();
    const Tensor slopes = autograd::grad(critic(between).sum(), {between}, {.create_graph = true})[0];
    return (slopes.norm({1, 2, 3}) - 1).square().mean();
  }

  Tensor critic_loss(nn::Module& generator, const Tensor& real, trainer::Metrics& metrics) {
    const Tensor fakes = forge(generator, real).detach();
    const Tensor distance = critic(real).mean() - critic(fakes).mean();
    const Tensor penalty = gradient_penalty(real, fakes);
    metrics.add("distance", distance);
    metrics.add("penalty", penalty);
    return 10 * penalty - distance;
  }

  Tensor loss(nn::Module& generator, const data::Batch& batch, trainer::Metrics& metrics) override {
    for (int64_t step = 0; step < critic_steps; ++step)
      minimize(critic_loss(generator, batch.images, metrics), "critic");
    return -critic(forge(generator, batch.images)).mean();
  }

  void end_epoch(nn::Module& generator) override {
    if (codes.defined()) data::save_image("wgan_gp.png", generator(codes) / 2 + 0.5, 4);
  }

  int64_t critic_steps;
  nn::Sequential critic;
  Tensor codes;  ///< Only rank 0 has them.
};

}  // namespace

int main(int argc, char** argv) {
  int64_t critic_steps = 5;
  trainer::App app{
      .name = "wgan_gp",
      .description = "Trains a Wasserstein GAN with a gradient penalty.",
      .settings = {.dataset = "mnist", .epochs = 5, .batch_sizes = {64}, .rates = {0.0005}},
      .flags = {{"--critic-steps", &critic_steps, "The critic's updates per batch", {.min = 1}}}};
  return app.run(argc, argv, [&](const trainer::Job&) {
    return trainer::Recipe{.name = "wgan_gp",
                           .model = make_generator,
                           .optimizer = kAdam,
                           .sync_batch_norm = true,
                           .transform = {.mean = {0.5}, .std = {0.5}},
                           .task = Forging(critic_steps)};
  });
}
