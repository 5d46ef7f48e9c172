// A convolutional GAN (Radford et al., 2016). After each epoch it draws new digits into dcgan.png.
#include <wick/apps/trainer/app.h>
#include <wick/wick.h>

using namespace wick;

namespace {

constexpr int kLatent = 64;

// clang-format off
nn::Sequential make_generator(int /*classes*/) {
  const nn::ConvTransposeOptions doubling{.stride = 2, .padding = 1, .bias = false};
  return {
      nn::ConvTranspose2d(kLatent, 128, 7, {.bias = false}), nn::BatchNorm2d(128), nn::ReLU(),
      nn::ConvTranspose2d(128, 64, 4, doubling),             nn::BatchNorm2d(64),  nn::ReLU(),
      nn::ConvTranspose2d(64, 1, 4, doubling),               nn::Sigmoid(),
  };
}

nn::Sequential make_critic() {
  const nn::ConvOptions halving{.stride = 2, .padding = 1, .bias = false};
  return {
      nn::Conv2d(1, 32, 4, halving),                       nn::LeakyReLU(0.2),
      nn::Conv2d(32, 64, 4, halving), nn::BatchNorm2d(64), nn::LeakyReLU(0.2),
      nn::Conv2d(64, 1, 7),           nn::Flatten(),
  };
}
// clang-format on

struct Forging : trainer::Task {
  void prepare(trainer::Setup& setup) override {
    critic = make_critic();
    setup.add_model("critic", critic);
    setup.add_optimizer("critic", optim::Adam(critic.parameters(), {.lr = setup.lr(), .beta1 = 0.5}));
    if (setup.job().leads()) codes = Tensor::randn({64, kLatent, 1, 1}, {.device = setup.job().device});
  }

  Tensor loss(nn::Module& generator, const data::Batch& batch, trainer::Metrics& metrics) override {
    const auto error = [&](const Tensor& images, double real) {
      const Tensor logits = critic(images);
      return nn::binary_cross_entropy_with_logits(logits, Tensor::full({}, real, logits.options()));
    };
    const Tensor fakes = generator(batch_randn({batch.size(), kLatent, 1, 1}, batch.images.options()));
    // C++ may compute the operands of a sum in either order, and BatchNorm's running statistics depend on it.
    const Tensor on_real = error(batch.images, 1);
    const Tensor critic_loss = on_real + error(fakes.detach(), 0);
    metrics.add("critic", critic_loss);
    minimize(critic_loss, "critic");
    return error(fakes, 1);
  }

  void end_epoch(nn::Module& generator) override {
    if (codes.defined()) data::save_image("dcgan.png", generator(codes));
  }

  nn::Sequential critic;
  Tensor codes;  ///< Only rank 0 has them.
};

}  // namespace

int main(int argc, char** argv) {
  trainer::App app{.name = "dcgan",
                   .description = "Trains a convolutional GAN.",
                   .settings = {.dataset = "mnist", .epochs = 5, .batch_sizes = {64}, .rates = {0.0005}}};
  return app.run(argc, argv, [](const trainer::Job&) {
    return trainer::Recipe{.name = "dcgan",
                           .model = make_generator,
                           .optimizer = optim::AdamOptions{.beta1 = 0.5},
                           .task = Forging()};
  });
}
