// Trains a small network to tell dark images from bright ones, then saves and reloads its weights.

#include <iostream>

#include <wick/data/checksum.h>
#include <wick/data/loader.h>
#include <wick/data/safetensors.h>
#include <wick/layers/functional.h>
#include <wick/layers/layers.h>
#include <wick/layers/sequential.h>
#include <wick/optim/optimizer.h>

using namespace wick;

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const Tensor labels = Tensor::from({0, 1, 1, 0}, {4}, {.dtype = DType::int64});
  const Tensor images = (labels * 200).to(DType::uint8).view({4, 1, 1, 1}).expand({4, 1, 4, 4});
  data::Loader loader({images, labels},
                      {.sampling = {.batch_size = 2, .shuffle = true}, .transform = {.mean = {0.5}}});

  nn::Sequential model = {nn::Conv2d(1, 4, 3), nn::ReLU(), nn::Flatten(), nn::Linear(16, 2)};
  optim::Adam optimizer(model.parameters(), {.lr = 0.05});
  double last_loss = 1;
  for (int epoch = 0; epoch < 20; ++epoch) {
    for (const auto& batch : loader.epoch(epoch)) {
      optimizer.zero_grad();
      const Tensor loss = nn::cross_entropy(model(batch.images), batch.labels);
      loss.backward(batch.weight);
      optimizer.step();
      last_loss = loss.item();
    }
  }

  data::save_safetensors(argv[1], model.state_dict());
  const bool kept =
      data::checksum(data::load_safetensors(argv[1]).tensors) == data::checksum(model.state_dict());
  std::cout << "loss " << last_loss << ", weights " << (kept ? "kept" : "changed") << '\n';
  return last_loss < 0.01 && kept ? 0 : 1;
}
