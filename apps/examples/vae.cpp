// A variational autoencoder (Kingma and Welling, 2014). After each epoch it draws new digits into vae.png.
#include <wick/apps/trainer/app.h>
#include <wick/wick.h>

using namespace wick;

namespace {

constexpr int kLatent = 20;

struct Autoencoder : nn::Network<Autoencoder> {
  nn::Sequential encoder = child("encoder", nn::Sequential{nn::Flatten(), nn::Linear(784, 400), nn::ReLU(),
                                                           nn::Linear(400, 2 * kLatent)});
  nn::Sequential decoder =
      child("decoder", nn::Sequential{nn::Linear(kLatent, 400), nn::ReLU(), nn::Linear(400, 784)});

  /// The pixels' logits, and the mean and the log-variance of the code that they were decoded from.
  std::tuple<Tensor, Tensor, Tensor> forward(const Tensor& images) {
    const std::vector<Tensor> moments = encoder(images).chunk(2, 1);
    const Tensor &mean = moments[0], &log_variance = moments[1];
    return {decoder(mean + Tensor::randn_like(mean) * (log_variance / 2).exp()), mean, log_variance};
  }
};

struct Autoencoding : trainer::TaskFor<Autoencoder> {
  void prepare(trainer::Setup& setup) override {
    if (setup.job().leads()) codes = Tensor::randn({64, kLatent}, {.device = setup.job().device});
  }

  Tensor loss(Autoencoder& model, const data::Batch& batch, trainer::Metrics& metrics) override {
    const auto [logits, mean, log_variance] = model(batch.images);
    const Tensor divergence = (mean.square() + log_variance.expm1() - log_variance).sum(1) / 2;
    metrics.add("divergence", divergence);
    return nn::binary_cross_entropy_with_logits(logits, batch.images.flatten(1), {nn::Reduction::batchmean}) +
           divergence.mean();
  }

  void end_epoch(Autoencoder& model) override {
    if (codes.defined()) data::save_image("vae.png", model.decoder(codes).sigmoid().view({64, 1, 28, 28}));
  }

  Tensor codes;  ///< Only rank 0 has them.
};

}  // namespace

int main(int argc, char** argv) {
  trainer::App app{.name = "vae",
                   .description = "Trains a variational autoencoder.",
                   .settings = {.dataset = "mnist", .epochs = 10, .batch_sizes = {128}, .rates = {0.001}}};
  return app.run(argc, argv, [](const trainer::Job&) {
    return trainer::Recipe{.name = "vae",
                           .model = [](int) { return Autoencoder(); },
                           .optimizer = optim::AdamOptions{},
                           .task = Autoencoding()};
  });
}
