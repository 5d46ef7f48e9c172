// Trains on MNIST without the trainer, on a GPU if there is one, and saves the weights.

#include <iostream>

#include <wick/wick.h>

using namespace wick;

namespace {

double accuracy(nn::Module& model, data::Loader& loader, Device device) {
  const NoGrad no_grad;
  model.eval();
  // The count stays on the device, so the host waits only once.
  const Tensor correct = Tensor::zeros({}, {DType::int64, device});
  for (const auto& batch : loader.epoch(0))
    correct.add_(model(batch.images).argmax(1).eq(batch.labels).sum());
  return correct.item() / static_cast<double>(loader.sampler().length());
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw Error("usage: training_loop DATA_FOLDER WEIGHTS");
  const Device device = cuda_available() ? Device::cuda : Device::cpu;

  const data::Transform transform = {.mean = {0.1307}, .std = {0.3081}};
  data::Loader train(
      data::load_dataset("mnist", argv[1], data::Split::train),
      {.sampling = {.batch_size = 64, .shuffle = true}, .transform = transform, .device = device});
  data::Loader test(data::load_dataset("mnist", argv[1], data::Split::test),
                    {.sampling = {.batch_size = 1000}, .transform = transform, .device = device});

  manual_seed(1);
  nn::Sequential model = models::mnist_net();
  model.to(device);
  optim::Adam optimizer(model.parameters(), {.lr = 1e-3});

  for (int epoch = 0; epoch < 2; ++epoch) {
    model.train();
    for (const auto& batch : train.epoch(epoch)) {
      optimizer.zero_grad();
      nn::cross_entropy(model(batch.images), batch.labels).backward();
      optimizer.step();
    }
    std::cout << "epoch " << epoch + 1 << ": " << 100 * accuracy(model, test, device) << "% correct\n";
  }
  data::save_weights(argv[2], model.state_dict());
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
