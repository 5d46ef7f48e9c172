#pragma once

#include <wick/wick.h>

namespace wick::test {

/// A small training job that uses the loader, both fused kernels, a clipping optimizer and the generator.
struct Guest {
  Guest(Device device, uint64_t seed)
      : model(network(device, seed)),
        loader(samples(), {.sampling = {.batch_size = 4, .shuffle = true, .seed = seed},
                           .transform = {.augment = {data::random_flip()}},
                           .device = device}),
        optimizer(model.parameters(), {.lr = 0.01}) {
    math_settings().deterministic = true;  // The tests compare bits.
    optimizer.set_max_grad_norm(1);
  }

  static nn::Sequential network(Device device, uint64_t seed) {
    manual_seed(seed);
    nn::Sequential layers = {nn::Conv2d(3, 8, 3), nn::BatchNorm2d(8), nn::ReLU(),       nn::MaxPool2d(2),
                             nn::Dropout(0.25),   nn::Flatten(),      nn::Linear(72, 4)};
    layers.to(device);
    return layers;
  }

  static data::Dataset samples() {
    return {(Tensor::rand({32, 3, 8, 8}) * 255).to(DType::uint8), (Tensor::rand({32}) * 4).to(DType::int64)};
  }

  void learn(const data::Batch& batch) {
    optimizer.zero_grad();
    nn::cross_entropy(model(batch.images), batch.labels).backward();
    optimizer.step();
  }

  void train(int steps) {
    for (int step = 0; step < steps; ++step) learn(loader.next());
  }

  uint32_t weights() const { return data::checksum(model.named_parameters()); }

  nn::Sequential model;
  data::Loader loader;
  optim::Adam optimizer;
};

/// The weights after some undisturbed steps.
inline uint32_t trained_weights(Device device, uint64_t seed, int steps) {
  Guest guest(device, seed);
  guest.train(steps);
  return guest.weights();
}

}  // namespace wick::test
